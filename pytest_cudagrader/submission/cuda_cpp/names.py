"""Turns the compiler's mangled names into the ones that the student wrote."""

import ctypes
import re
from functools import cache

LONGEST_ARGUMENTS = 30


@cache
def demangled(name: str) -> str:
    """See `__cxa_demangle` in the Itanium C++ ABI."""
    demangle = ctypes.CDLL("libstdc++.so.6").__getitem__("__cxa_demangle")
    demangle.restype = ctypes.c_char_p
    text = demangle(name.encode(), None, None, None) if name.startswith("_Z") else None
    return text.decode(errors="replace") if text else name


def _without_brackets(text: str) -> tuple[str, str]:
    """The text outside any brackets, and the last template arguments before the parameters."""
    outside, arguments, depth, start = "", "", 0, 0
    for position, character in enumerate(text.replace("(anonymous namespace)", " " * 21)):
        if character in "<(":
            start, depth = start if depth else position, depth + 1
        elif character in ">)" and depth:
            depth -= 1
            if not depth and character == ">":
                arguments = text[start : position + 1]
        elif not depth:
            outside += character
            arguments = "" if character == ":" else arguments
    return outside, arguments


def qualified_name(name: str) -> str:
    """A function's name with its namespaces and classes, but without its parameters."""
    return "".join(
        re.findall(r"[\w:]+", _without_brackets(demangled(name))[0].removesuffix("const"))[-1:]
    )


def short_name(name: str) -> str:
    """A kernel's or variable's own name, with its template arguments if they are short."""
    # With separate compilation, nvcc puts its file's name before a static one's.
    outside, arguments = _without_brackets(demangled(re.sub(r"^__nv_static_\w*?_(?=_Z)", "", name)))
    words = re.findall(r"\w+", outside) or [name]
    return f"{words[-1]}{arguments if len(arguments) <= LONGEST_ARGUMENTS else ''}"[:200]
