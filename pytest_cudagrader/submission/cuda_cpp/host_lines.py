"""Finds the source line of the host code that is running, from its return addresses."""

import ctypes
import re
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from pytest_cudagrader.records.places import Location
from pytest_cudagrader.submission.cuda_cpp.sources import Sources

PLACE = re.compile(r"(.*):(\d+)(?: \(discriminator \d+\))?")


class _Symbol(ctypes.Structure):
    """`Dl_info` of dladdr(3)."""

    _fields_ = (
        *(("file", ctypes.c_char_p), ("base", ctypes.c_long)),
        *(("name", ctypes.c_char_p), ("address", ctypes.c_long)),
    )


@cache
def _symbol(address: int) -> _Symbol:
    found = _Symbol()
    ctypes.CDLL(None).dladdr(ctypes.c_long(address), ctypes.byref(found))
    return found


def function_names(frames: Sequence[int]) -> set[str]:
    """The exported functions that the frames lie in."""
    return {(_symbol(address - 1).name or b"").decode(errors="replace") for address in frames}


class HostLines:
    """Asks binutils' addr2line, which stays running, about addresses in one library."""

    def __init__(self, library: Path, sources: Sources) -> None:
        self._library, self._sources = bytes(library), sources
        self._reader = subprocess.Popen(
            ["addr2line", "--addresses", "--inlines", "--exe", library],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.places_at = cache(self._places_at)
        self.caller = cache(self._caller)

    def _places_at(self, address: int) -> list[Location]:
        """The lines at an address, from the innermost inlined function outwards."""
        symbol, reader = _symbol(address), self._reader
        if symbol.file != self._library:
            return []
        assert reader.stdin and reader.stdout
        # The answer for a second address marks where the first one's ends.
        reader.stdin.write(b"%x\n0\n" % (address - symbol.base))
        reader.stdin.flush()
        lines = [reader.stdout.readline()]
        while (line := reader.stdout.readline()) and not line.startswith(b"0x"):
            lines.append(line)
        reader.stdout.readline()
        found = (PLACE.fullmatch(line.decode(errors="replace").strip()) for line in lines[1:])
        return [Location(self._sources.present(m[1]), int(m[2])) for m in found if m and int(m[2])]

    def _caller(self, frames: tuple[int, ...], exact: int = 0) -> Location:
        """The innermost line of the student's, or failing that of the course's.

        Each frame is a return address, except for `exact`, the address at which a signal arrived.
        """
        places = [p for frame in frames for p in self.places_at(frame - (frame != exact))]
        tests = self._sources.is_students, self._sources.is_user_code
        return next((p for matches in tests for p in places if matches(p.file)), Location())

    def is_called_by_library(self, frames: tuple[int, ...]) -> bool:
        """Whether Thrust or CUB, and not the user's own code, made a call."""
        places = (place for frame in frames for place in self.places_at(frame - 1))
        first = next(
            (p for p in places if "/cccl/" in p.file or self._sources.is_user_code(p.file)), None
        )
        return bool(first and "/cccl/" in first.file)
