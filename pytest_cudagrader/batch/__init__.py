"""Grades a class: jobs and their workers, the batch folder, and what is published from it."""
