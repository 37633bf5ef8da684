"""Finds each student's work in folders, clones and downloads, and trusts none of it."""
