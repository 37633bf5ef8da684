"""Occupancy. README.md has the task."""


def invert(image, out):
    """Launch a kernel that sets each pixel to 65,535 minus its value."""
    raise NotImplementedError("invert")


def rank(image, out):
    """Launch a kernel that counts, for each pixel, the lesser ones in its row."""
    raise NotImplementedError("rank")
