"""Edits grader.toml and makes folders, without losing anything that is there."""

import contextlib
import shutil
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import tomlkit

from pytest_cudagrader.grader.course.config_file import FILE_NAME
from pytest_cudagrader.system import files
from pytest_cudagrader.system.decoding import read_text
from pytest_cudagrader.system.errors import UsageError

GITIGNORE = "__pycache__/\n.pytest_cache/\n.venv/\n"
JUNK_FILES = shutil.ignore_patterns("__pycache__", ".*", "*.pyc")


def read_document(root: Path) -> Any:
    """Parse grader.toml for editing, keeping its comments and layout."""
    return tomlkit.parse(read_text(root / FILE_NAME).replace("\r\n", "\n"))


def write_document(root: Path, text: str) -> None:
    files.write_text(root / FILE_NAME, text)


def with_only(root: Path, names: Collection[str]) -> str:
    """The text of grader.toml with only the named assignments."""
    document = read_document(root)
    for name in [name for name in document.get("assignments", ()) if name not in names]:
        del document["assignments"][name]
    return tomlkit.dumps(document).rstrip() + "\n"


@contextlib.contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """Yield a draft folder, whose contents move to `target` only if all goes well.

    `target` must be absent or empty. A fresh clone, with only .git, counts as empty.
    """
    if target.exists() and (not target.is_dir() or any(p.name != ".git" for p in target.iterdir())):
        raise UsageError(f"{target} exists and is not empty; choose a new folder")
    try:
        with tempfile.TemporaryDirectory(prefix="cudagrader-") as draft:
            yield Path(draft)
            target.mkdir(parents=True, exist_ok=True)
            for path in Path(draft).iterdir():
                shutil.move(path, target)
    except OSError as error:
        raise UsageError(f"cannot write {target}: {error}") from None
