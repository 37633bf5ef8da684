"""Starts a submission's process and its device: as new interpreters, or forked from warm ones."""
