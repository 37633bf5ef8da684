"""Chooses the data files that come along with a student's sources."""

import re
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from pytest_cudagrader.system.front_ends import SOURCE_SUFFIXES
from pytest_cudagrader.system.limits import MIB
from pytest_cudagrader.system.notebooks import NOTEBOOK

LARGEST, MOST_BYTES, MOST_FILES = 2 * MIB, 8 * MIB, 200
# Hidden files, documents, archives and build products, and names that some system cannot hold.
NO_DATA = re.compile(
    r"(?i)(^|/)\.|\.(md|html|pdf|docx?|pptx?|zip|tar|t?gz|bz2|xz|rar|7z|pyc|o|so|exe|whl)$|[\0:]|.{200}"
)


def is_data(name: str) -> bool:
    return not (name.endswith(SOURCE_SUFFIXES) or NOTEBOOK.search(name) or NO_DATA.search(name))


def choose_data(sizes: Mapping[str, int], sources: Iterable[bytes]) -> tuple[list[str], list[str]]:
    """The files to take, and a note on each that a source names but that is past the limits.

    Those that a source names come first, and then the smallest.
    """
    text = b"\n".join(sources)
    words = set(re.findall(rb"[\w.-]+", text)) if sizes else set()
    named = {
        n
        for n in sizes
        if PurePosixPath(n).name.rpartition(" ")[2].encode(errors="replace") in words
    }
    taken, bytes_left = list[str](), MOST_BYTES
    for name in sorted(sizes, key=lambda name: (name not in named, sizes[name], name)):
        if sizes[name] <= min(LARGEST, bytes_left) and len(taken) < MOST_FILES:
            taken.append(name)
            bytes_left -= sizes[name]
    limit = f"data files may have {LARGEST // MIB} MiB each, and {MOST_BYTES // MIB} MiB in all"
    return taken, [f"{name} was left out: {limit}" for name in sorted(named - set(taken))[:3]]
