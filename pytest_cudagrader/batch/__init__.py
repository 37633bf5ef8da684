"""Grades a whole class: the jobs, the workers that run them, and the results and reports."""
