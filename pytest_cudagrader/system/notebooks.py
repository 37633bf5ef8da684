"""Reads a notebook as one script, in which a comment starts each cell.

The script is plain Python, so it can be stored, compared and imported like any other. Each cell keeps
its own line numbers. IPython and nbformat are slow to import, and most work needs neither.
"""

import ast
import re
import shlex
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from pytest_cudagrader.system.decoding import decode
from pytest_cudagrader.system.errors import UsageError

# A browser may add to the name of a download.
NOTEBOOK = re.compile(r"(?i)\.ipynb(\.json|\.txt)?$")
CELL_START = re.compile(r"(?m)^# %% (.+, cell \d+|cell \[\d+\])\r?\n")
NOT_RUN = "# not run: "
# The lines of a script that are not the student's code.
OURS = re.compile(rb"(?m)^[ \t]*(pass  )?# (not run: |%% ).*$")
# Starts the cell with which a released notebook installs the grader.
SET_UP = "# @title Set up the grader"
# In the metadata of a notebook that holds a running kernel's history.
BY_COUNT = "cudagrader_by_count"
CELL_MAGIC = re.compile(r"((?:[ \t]*(?:#.*)?\n)*)[ \t]*%%(\w+)(.*)\n?")
RUN_THEIR_BODY = ("time", "capture", "prun", "profile")
MAY_BE_MAGIC = re.compile(r"(?m)(^|=)[ \t]*[!%?]|\?$")
CONTINUED = re.compile(r"(?m)^[ \t]*[!%](.*\\\n)+.*$")
CALL = re.compile(r"(\s*)(.*= *)?get_ipython\(\)\.\w+(\(.*\))")


class BrokenNotebook(UsageError):
    """A file that is named as a notebook is none."""


@dataclass(frozen=True)
class Notebook:
    """A notebook's code, and the files that its cells write."""

    script: bytes
    files: dict[str, bytes]


def script_name(path: str) -> str:
    return NOTEBOOK.sub(".py", path)


def _parses(text: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def _plain_line(line: str, original: str) -> str:
    """A line that IPython has turned into a call, as the plain Python that stands for it."""
    if line.strip() == original.strip() or not (call := CALL.fullmatch(line)):
        return line
    indent, target = call[1], call[2] or ""
    match ast.literal_eval(call[3]):
        case "time", str(statement):
            return indent + target + statement
        case "run", str(file) if re.fullmatch(r"\w+\.py", file) and not indent:
            return f"from {file[:-3]} import *"
    comment = NOT_RUN + original.strip()
    return f"{indent}pass  {comment}" if indent else comment


def without_magics(text: str) -> str:
    """The code with its shell lines and magics made comments. Other faults are left as they are."""
    if _parses(text) or not (MAY_BE_MAGIC.search(text) or text[:1].isspace()):
        return text
    from IPython.core.inputtransformer2 import TransformerManager

    text = CONTINUED.sub(lambda m: m[0].replace("\\\n", "") + "\n" * m[0].count("\n"), text)
    lines = text.split("\n")
    blank = next((k for k, line in enumerate(lines) if line.strip()), 0)
    try:
        done = TransformerManager().transform_cell(text).split("\n")  # type: ignore[no-untyped-call]
        return "\n" * blank + "\n".join(map(_plain_line, done, lines[blank:]))
    except (SyntaxError, ValueError, RuntimeError):
        return text


def _write(files: dict[str, bytes], arguments: str, body: str) -> None:
    """Carry out %%writefile. Colab's notebooks work in /content."""
    try:
        words = shlex.split(arguments)
    except ValueError:
        return
    for name in [word for word in words if not word.startswith("-")][:1]:
        path = PurePosixPath(name.removeprefix("/content/"))
        is_unsafe = path.is_absolute() or ".." in path.parts or re.search(r"[\\:\0]", name)
        if path.name and not is_unsafe:
            before = files.get(str(path), b"") if {"-a", "--append"} & set(words) else b""
            files[str(path)] = before + body.removesuffix("\n").encode(errors="replace") + b"\n"


def _code_of(cell: str, files: dict[str, bytes]) -> str:
    if cell.startswith(SET_UP):
        return NOT_RUN + SET_UP
    if not (magic := CELL_MAGIC.match(cell)):
        return without_magics(cell)
    head, body = f"{magic[1]}{NOT_RUN}%%{magic[2]}{magic[3]}", cell[magic.end() :]
    if magic[2] in ("writefile", "file"):
        _write(files, magic[3], body)
    return f"{head}\n{_code_of(body, files)}" if magic[2] in RUN_THEIR_BODY else head


def of_cells(cells: Iterable[tuple[str, str]]) -> Notebook:
    """The notebook that has these code cells, each with its name."""
    parts, files = [], dict[str, bytes]()
    for name, cell in cells:
        if (cell := re.sub(r"\r\n?", "\n", cell)).strip():
            code = CELL_START.sub(r"#  %% \1\n", _code_of(cell, files).rstrip() + "\n")
            parts.append(f"# %% {name}\n{code}")
    return Notebook("\n".join(parts).encode(errors="replace"), files)


def counted_cell(count: int) -> str:
    """The name of a cell in a running notebook, by the count that is shown beside it."""
    return f"cell [{count}]"


def read_notebook(path: str, data: bytes) -> Notebook:
    """Cells are numbered from 1, with those of text."""
    import nbformat.reader

    name = PurePosixPath(path).name
    title = " ".join(NOTEBOOK.sub(".ipynb", name).split())
    try:
        with warnings.catch_warnings(action="ignore"):
            read = nbformat.convert(nbformat.reader.reads(decode(data, name)), 4)  # type: ignore[no-untyped-call]
        by_count = read.get("metadata", {}).get(BY_COUNT)
        code = [
            (
                counted_cell(int(c.execution_count)) if by_count else f"{title}, cell {k}",
                "".join(c.source),
            )
            for k, c in enumerate(read.cells, 1)
            if c.cell_type == "code"
        ]
    except Exception:  # Each way of being wrong has another exception.
        cause = (
            "it has the marks of a git merge"
            if b"\n<<<<<<< " in data
            else "its JSON is not a notebook's"
        )
        raise BrokenNotebook(f"{name} cannot be read: {cause}") from None
    return of_cells(code)


def cells_in(script: str) -> dict[str, str]:
    """The text of each cell by its name, such as "rmm.ipynb, cell 4", if this is a notebook's script."""
    before, *parts = CELL_START.split(script)
    return {} if before else dict(zip(parts[::2], parts[1::2], strict=True))
