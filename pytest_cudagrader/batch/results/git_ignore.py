"""Keeps students' marks and work out of the course's git repository."""

from collections.abc import Collection
from pathlib import Path

NAME = ".gitignore"
HEADING = "# Written by cudagrader: students' marks and work must not be committed."


def ignore(folder: Path, ours: Collection[str]) -> None:
    """Make git ignore a folder, or just `ours` if the folder holds other things too.

    An existing .gitignore is only appended to, and only once.
    """
    path = folder / NAME
    before = path.read_bytes() if path.exists() else b""
    if HEADING.encode() in before:
        return
    is_shared = any(entry.name not in ours for entry in folder.iterdir())
    own_file = [] if before else [NAME]
    patterns = [f"/{name}" for name in (*own_file, *ours)] if is_shared else ["*"]
    with path.open("a", encoding="ascii") as file:
        file.write("\n" * bool(before) + "".join(f"{line}\n" for line in (HEADING, *patterns)))
