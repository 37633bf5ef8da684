"""Formats a kernel's `printf` (CUDA C++ Programming Guide, "Format Specifiers")."""

import re
import struct
from collections.abc import Callable
from typing import Any

CONVERSION = re.compile(
    rb"%([-+ #0]{0,5})(\*|\d{0,3})(\.\d{0,3}|)(hh|h|ll|l|z|)([diuoxXcfFeEgGaAsp%])"
)
LONGEST_STRING, WIDEST = 1 << 16, 999
# The `struct` format of a signed integer, by its size modifier. A narrow one is passed as an int.
INTEGERS = {b"": "i", b"h": "h2x", b"hh": "b3x", b"l": "q", b"ll": "q", b"z": "q"}

# Reads device memory, given an address and a size. Gives fewer bytes where the region ends.
Reader = Callable[[int, int], bytes]


def read_string(read: Reader, address: int) -> bytes:
    return read(address, LONGEST_STRING).partition(b"\0")[0]


def _hexadecimal(number: float) -> bytes:
    """A float as `%a` shows it. All of its digits are given, whatever precision is asked for."""
    return re.sub(rb"\.?0*p", b"p", number.hex().encode())


def format_output(read: Reader, template: int, arguments: int) -> bytes:
    """The text of one `printf`, given the addresses of its format and of its packed arguments."""
    offset = 0

    def take(form: str) -> Any:
        nonlocal offset
        size = struct.calcsize(form)
        offset = -(-offset // size) * size + size
        data = read(arguments + offset - size, size).ljust(size, b"\0")
        return struct.unpack(form, data)[0]

    def convert(match: re.Match[bytes]) -> bytes:
        flags, width, precision, length, letter = match.groups()
        if letter == b"%":
            return letter
        if width == b"*":
            given = take("<i")
            flags += b"-" if given < 0 else b""
            width = b"%d" % min(abs(given), WIDEST)
        padded, whole = b"%" + flags + width + b"s", b"%" + flags + width + precision + letter
        if letter == b"s":
            return whole % read_string(read, take("<Q"))
        if letter == b"p":
            return padded % (b"0x%x" % take("<Q"))
        if letter == b"c":
            return padded % bytes([take("<I") & 255])
        if letter in b"aA":
            text = _hexadecimal(take("<d"))
            return padded % (text.upper() if letter == b"A" else text)
        if letter in b"fFeEgG":
            return bytes(whole % take("<d"))
        form = INTEGERS[length]
        number = take("<" + (form if letter in b"di" else form.capitalize()))
        if letter == b"o" and b"#" in flags:  # Python's prefix would be 0o.
            return padded % (b"0%o" % number if number else b"0")
        return bytes(whole % number)

    return CONVERSION.sub(convert, read_string(read, template))
