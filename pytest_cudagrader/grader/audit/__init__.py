"""Decides whether the device did the work. docs/marks.md explains the method."""
