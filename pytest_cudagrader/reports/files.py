"""Writes a report whole or not at all."""

import json
import os
from pathlib import Path
from typing import Any

from pytest_cudagrader.errors import UsageError


def prepare(path: Path) -> None:
    """Fail before the work, not after it, if the report cannot be written."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"cannot write {path}: it is a folder, or permission is lacking")


def write_json(path: Path, content: Any) -> None:
    text = json.dumps(content, indent=1) + "\n"
    draft = path.resolve().with_name(f".{path.name}.{os.getpid()}")
    try:
        if path.exists() and not path.is_file():  # Such as /dev/stdout.
            path.write_text(text)
            return
        try:
            draft.write_text(text)
            draft.replace(path.resolve())
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
