"""Reads rosters and downloads, and matches each submission to its student."""
