"""Recovers a notebook's cells from a text file that they were exported or pasted into."""

import re
from pathlib import PurePosixPath

from pytest_cudagrader.grader.sources.code import CPP, without_comments
from pytest_cudagrader.system.notebooks import (
    CUDA_MAGICS,
    WRITING_MAGICS,
    Notebook,
    is_python,
    of_cells,
)

# Colab's "Download .py" turns each cell that starts with a magic into comments.
EXPORTED_CELL = re.compile(r"(?m)^# Commented out IPython magic.*\n(# %%.*\n(?:#.*\n)*)")
# A pasted cell ends where a shell line or another magic starts.
PASTED_CELL = re.compile(
    rf"(?m)^(%%(?:{'|'.join((*CUDA_MAGICS, *WRITING_MAGICS))})\b.*\n(?:(?![!%][%a-z.]).*\n)*)"
)
DEFINES_SOMETHING = re.compile(r"\bdef \w|__global__|__device__")


def flattened_notebook(path: str, source: bytes) -> Notebook | None:
    """The notebook in a text file, or None if none of the file's code is behind a cell magic."""
    text = re.sub(r"\r\n?", "\n", source.decode(errors="replace")) + "\n"
    if len(parts := EXPORTED_CELL.split(text)) > 1:
        parts[1::2] = [re.sub(r"(?m)^# ?", "", cell) for cell in parts[1::2]]
    # A docstring or a comment may quote a magic.
    elif "%%" in text and not is_python(text) and PASTED_CELL.search(without_comments(source, CPP)):
        parts = PASTED_CELL.split(text)
    if not any(map(DEFINES_SOMETHING.search, parts[1::2])):
        return None
    name = " ".join(PurePosixPath(path).name.split())
    return of_cells(
        (f"{name}, cell {k}", cell) for k, cell in enumerate(filter(str.strip, parts), 1)
    )
