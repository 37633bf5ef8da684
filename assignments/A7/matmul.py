"""Matrix product. README.md has the task."""


def plain(a, b, c):
    """Launch a kernel that sets c to a @ b, with one thread for each element."""
    raise NotImplementedError("plain")


def tiled(a, b, c):
    """Launch a kernel that sets c to a @ b, through tiles in shared memory."""
    raise NotImplementedError("tiled")
