"""The course's secret seed, from which official inputs are drawn."""

import contextlib
import hashlib
import os
import secrets
from pathlib import Path

from pytest_cudagrader.system.decoding import read_text
from pytest_cudagrader.system.errors import UsageError

SEED_FILE = "course.seed"
# Grades show the seed's hash, so a short seed could be found by brute force.
SHORTEST = 16


def read_seed(path: Path) -> str:
    try:
        seed = read_text(path).strip()
    except OSError as error:
        raise UsageError(f"cannot read the seed in {path}: {error.strerror}") from None
    if len(seed) < SHORTEST:
        raise UsageError(f"the seed in {path} could be guessed; use {SHORTEST} characters or more")
    return seed


def course_seed(root: Path, given: Path | None) -> str:
    """The seed in the `given` file, or else the course's own, which is made on first use."""
    if given:
        return read_seed(given)
    path = root / SEED_FILE
    try:
        if path.is_file() and not path.stat().st_size:  # Left empty by a full disk.
            path.unlink()
        with (
            contextlib.suppress(FileExistsError),
            open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
        ):
            print(secrets.token_hex(32), file=file)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}; give --seed-file") from None
    return read_seed(path)


def seed_id(seed: str) -> str | None:
    """A short hash by which a grade names the seed without revealing it."""
    return hashlib.sha256(f"seed id/{seed}".encode()).hexdigest()[:16] if seed else None
