"""Reads how much memory a container has left, from Linux's control groups.

See admin-guide/cgroup-v2.rst and cgroup-v1/memory.rst in the kernel's documentation.
"""

from collections.abc import Iterator
from pathlib import Path

# For versions 2 and 1: the controller's name, which is also its folder, the file with the limit,
# and the counters of memory that the kernel cannot free by dropping cached files.
VERSIONS = (
    ("", "memory.max", ("anon", "shmem")),
    ("memory", "memory.limit_in_bytes", ("total_rss", "total_shmem")),
)
# Version 1 writes "no limit" as a number near 2 ** 63, and version 2 as "max".
UNLIMITED = 1 << 60


def _words(path: Path) -> list[str]:
    return path.read_text().split() if path.is_file() else []


def _free_in_each_group(root: Path) -> Iterator[int]:
    groups = dict(
        line.split(":", 2)[1:] for line in _words(root / "proc/self/cgroup") if ":" in line
    )
    for controller, limit_file, counters in VERSIONS:
        # A group is bound by its ancestors' limits too. In a container, the top folder is the
        # container's own group, and the path from /proc may lead nowhere.
        own = Path(groups.get(controller, "").lstrip("/"))
        for group in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / controller / group
            limit, words = "".join(_words(folder / limit_file)), _words(folder / "memory.stat")
            if limit.isdigit() and int(limit) < UNLIMITED:
                used = dict(zip(words[::2], words[1::2], strict=True))
                yield int(limit) - sum(int(used.get(counter, 0)) for counter in counters)


def free_memory(root: Path = Path("/")) -> int | None:
    """The bytes still free under this container's memory limit, or None if it has no limit."""
    return min(_free_in_each_group(root), default=None)
