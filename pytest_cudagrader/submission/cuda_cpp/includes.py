"""Follows a source's #include lines, to learn which of the user's files a build depends on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_cudagrader.system import limits

INCLUDE = re.compile(
    rb'(?m)^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include\b[ \t]*(?:["<]([^">\n\0]+)[">])?'
)
DEFINE = re.compile(rb"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)")
LARGEST = 32 * limits.MIB


@dataclass
class IncludedFiles:
    """A source and all of the user's `files` that it may include.

    `others` names the system's headers. It `is_complete` unless a macro names some header.
    """

    files: dict[Path, bytes] = field(default_factory=dict)
    others: set[str] = field(default_factory=set)
    is_complete: bool = True

    def macros(self) -> set[str]:
        return {name.decode() for text in self.files.values() for name in DEFINE.findall(text)}


def read_source(path: Path) -> bytes | None:
    try:
        return path.read_bytes() if path.is_file() and path.stat().st_size <= LARGEST else None
    except OSError:
        return None


def find_includes(
    source: Path, folders: Sequence[Path], first: Sequence[Path] = ()
) -> IncludedFiles:
    """Conditions are not evaluated, so this may find more than the compiler reads, but not less.

    The headers in `first` are those that the compiler is told to include before any source.
    """
    found, pending = IncludedFiles(), [path.resolve() for path in (*first, source)]
    while pending:
        if (path := pending.pop()) in found.files:
            continue
        found.files[path] = read_source(path) or b""
        for name in (name.decode(errors="replace") for name in INCLUDE.findall(found.files[path])):
            found.is_complete &= bool(name)
            places = (folder / name for folder in (path.parent, *folders))
            own = [place.resolve() for place in places if name and read_source(place) is not None]
            pending += own
            if not own:
                found.others.add(name)
    return found
