"""Grades an assignment by the course's own build and commands. docs/own-program.md has the rules."""
