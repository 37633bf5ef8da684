"""Turns the bytes of a file that a user saved into text."""

import math
from pathlib import Path

import charset_normalizer

from pytest_cudagrader.system.errors import UsageError

# Latin-1 accepts any byte, so a comment in an unlisted encoding cannot cost a student marks.
ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]


class NotText(UsageError):
    """A file that should hold text holds something else."""


def decode(data: bytes, name: object = "the file") -> str:
    """Decode with the first of ENCODINGS that fits. `name` is for the error message.

    charset_normalizer samples only one character. When it scores how much a file looks like prose,
    it rejects some code, and mistakes some valid UTF-8 for Windows-1252.
    """
    match = charset_normalizer.from_bytes(
        data,
        cp_isolation=ENCODINGS,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    if match is None or "\0" in (text := str(match)):
        raise NotText(f"{name} is not text, or is UTF-16 without a BOM; save it as UTF-8")
    return text


def read_text(path: Path) -> str:
    return decode(path.read_bytes(), path)
