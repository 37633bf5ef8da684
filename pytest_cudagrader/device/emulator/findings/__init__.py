"""Turns the faults that a run recorded into findings: what happened, where, and a remedy."""
