"""The things that a finding can point at: a source line, an array's element, a thread."""

import re
from collections.abc import Callable
from dataclasses import dataclass

# A notebook's cell counts as a file, with lines of its own.
CELL = re.compile(r"cell \[?\d+\]?$")


@dataclass(frozen=True, order=True)
class Location:
    """A source line. The submission chooses the path, so it is shown but never opened."""

    file: str = ""
    line: int = 0

    @property
    def file_name(self) -> str:
        return self.file.replace("\\", "/").rpartition("/")[2]

    def with_path(self, convert: Callable[[str], str]) -> "Location":
        return Location(convert(self.file), self.line)

    def __str__(self) -> str:
        joint = ", line " if CELL.search(self.file) else ":"
        return f"{self.file_name}{joint}{self.line}" if self.line else self.file_name


@dataclass(frozen=True)
class Element:
    """An array's element. The index is empty if the shape is unknown; the name may be empty too."""

    array: str
    index: tuple[int, ...] = ()

    def __str__(self) -> str:
        return f"{self.array}[{', '.join(map(str, self.index))}]" if self.index else self.array


@dataclass(frozen=True)
class Thread:
    """A thread's coordinates and its block's, each with as many axes as the launch uses."""

    thread: tuple[int, ...]
    block: tuple[int, ...]
