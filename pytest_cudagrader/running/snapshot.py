"""Copies a submission before it runs, so that it cannot change or depend on its own folder."""

import difflib
import os
from pathlib import Path

from pytest_cudagrader import limits
from pytest_cudagrader.course.reading import decode
from pytest_cudagrader.errors import Refused
from pytest_cudagrader.wire import as_text

SOURCE_SUFFIXES = (".py", ".cu", ".cuh", ".h")
MOST_FILES = 2000
MOST_BYTES = 32 * limits.MIB


def _sources(folder: Path) -> list[Path]:
    found: list[Path] = []
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".", "__MACOSX", "site-packages"))
            and not Path(parent, name, "pyvenv.cfg").exists()
        )
        paths = (Path(parent, name) for name in sorted(files) if name.endswith(SOURCE_SUFFIXES))
        found += [path for path in paths if path.is_file() and not path.is_symlink()]
        if len(found) > MOST_FILES:
            raise Refused("interface", f"The submission has more than {MOST_FILES:,} source files.")
    return found


def _missing(folder: Path, name: str, sources: list[Path]) -> Refused:
    present = {entry.name.lower(): entry.name for entry in sorted(folder.iterdir())}
    nested = [path.relative_to(folder) for path in sources if path.name == name]
    if (folder / name).is_symlink():
        hint = "It is a link: put the file itself there."
    elif nested:
        hint = f"Move {nested[0].as_posix()} up to the top."
    elif close := difflib.get_close_matches(name.lower(), present, 1, 0.6):
        hint = f"Rename {present[close[0]]} to {name}."
    else:
        hint = f"It holds: {', '.join(list(present.values())[:8]) or 'nothing'}."
    return Refused("interface", as_text(f"The submission has no file {name}. {hint}", 400))


def take_snapshot(folder: Path, entry_file: str, target: Path) -> list[str]:
    """Copy the regular source files, and return their relative paths. Links are left out."""
    sources = _sources(folder)
    if folder / entry_file not in sources:
        raise _missing(folder, entry_file, sources)
    if sum(path.stat().st_size for path in sources) > MOST_BYTES:
        raise Refused("interface", f"The submission has over {MOST_BYTES >> 20} MiB of source.")
    for path in sources:
        data, copy = path.read_bytes(), target / path.relative_to(folder)
        declares_encoding = any(b"coding" in line for line in data.splitlines()[:2])
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(data if declares_encoding else decode(data).encode())
    return [path.relative_to(folder).as_posix() for path in sources]
