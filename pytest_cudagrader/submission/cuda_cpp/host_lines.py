"""Finds the source line of the host code that is running, from its return addresses."""

import ctypes
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from pytest_cudagrader.records.places import Location
from pytest_cudagrader.submission.cuda_cpp.sources import Sources

PLACE = re.compile(r"(.*):(\d+)(?: \(discriminator \d+\))?")

# The folders of the system's and Python's own libraries.
INSTALLED = (
    "/lib",
    "/usr/lib",
    "/usr/bin/",
    *(f"{own}/{part}/" for own in (sys.prefix, sys.base_prefix) for part in ("bin", "lib")),
)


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


class _LoadedFile(ctypes.Structure):
    """The start of `link_map` in dlinfo(3). The program's own file has no name."""

    _fields_ = (("bias", ctypes.c_long), ("name", ctypes.c_char_p))


def _file_at(address: int) -> tuple[str, int]:
    """The loaded file that holds an address, or "", and the address within that file."""
    found, want_link_map = ctypes.POINTER(_LoadedFile)(), 2
    ask = ctypes.CDLL(None).dladdr1
    if not ask(ctypes.c_long(address), ctypes.byref(_Symbol()), ctypes.byref(found), want_link_map):
        return "", 0
    name = os.fsdecode(found.contents.name)
    return name or os.path.realpath("/proc/self/exe"), address - found.contents.bias


class HostLines:
    """Asks binutils' addr2line, which stays running, about addresses.

    It looks in one `library`, or without one in every loaded file that is not the system's.
    """

    def __init__(self, sources: Sources, library: Path | None = None) -> None:
        self._sources, self._library = sources, library
        self._reader = cache(self._start_reader)
        self.places_at = cache(self._places_at)
        self.caller = cache(self._caller)
        if library:
            self._reader(str(library))

    def _start_reader(self, file: str) -> "subprocess.Popen[bytes]":
        command = ["addr2line", "--addresses", "--inlines", "--exe", file]
        # A program of its own may wait for all its children, so a shell starts this and leaves.
        detached = ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 &', "sh"]
        reader = subprocess.Popen(
            command if self._library else detached + command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        if not self._library:
            reader.wait()
        return reader

    def _may_have_lines(self, file: str) -> bool:
        if self._library:
            return file == str(self._library)
        is_installed = file.startswith(INSTALLED) or Path(file).name.startswith("libcudart")
        return not is_installed and os.path.isfile(file)

    def _places_at(self, address: int) -> list[Location]:
        """The lines at an address, from the innermost inlined function outwards."""
        file, offset = _file_at(address)
        if not self._may_have_lines(file):
            return []
        reader = self._reader(file)
        assert reader.stdin and reader.stdout
        # The answer for a second address marks where the first one's ends.
        reader.stdin.write(b"%x\n0\n" % offset)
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
