"""Writes a batch's tables, pages and copies, and never destroys what the instructor put there.

A manifest has the hash of each file that we wrote. A file that does not match it is never deleted
or overwritten: if we need its path, it is moved into the folder `kept`.
"""

import contextlib
import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import BinaryIO

from pytest_cudagrader.system import files

MANIFEST, KEPT = ".manifest", "kept"
# Stands for the hash of a file from a release that had no manifest.
UNRECORDED = ""


def _hash(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def unused_name(path: Path) -> Path:
    """The path if nothing is there, or else the first free one of NAME-2, NAME-3 and so on."""
    numbered = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    return next(name for name in numbered if not (name.exists() or name.is_symlink()))


class Outputs:
    """The files that we write below `root`, which the instructor may have edited since.

    `moved` maps each file that this command moved into `kept` to its new path. `moved_unrecorded`
    has those of them that were written before there was a manifest, and so may not have been edited
    at all. `left_in_place` has the edited files that were not moved.
    """

    def __init__(self, root: Path) -> None:
        self._root, self._manifest = root, root / MANIFEST
        self._hashes: dict[str, set[str]] = {}
        self._is_changed = False
        self.moved: dict[Path, Path] = {}
        self.moved_unrecorded: set[Path] = set()
        self.left_in_place: list[Path] = []

    def name_of(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()

    def _recorded(self, path: Path) -> set[str]:
        return self._hashes.get(self.name_of(path), set())

    def load(self, unrecorded: Iterable[Path]) -> None:
        """Read the manifest. If there is none, take the `unrecorded` files to be ours."""
        if not self._manifest.exists():
            self._hashes = {
                self.name_of(path): {UNRECORDED} for path in unrecorded if path.is_file()
            }
            return
        for line in self._manifest.read_bytes().splitlines():
            with contextlib.suppress(ValueError, TypeError):  # A full disk may cut a line short.
                name, digest = json.loads(line)
                self._hashes.setdefault(name, set()).add(digest)

    def _write_manifest(self) -> None:
        pairs = ((name, digest) for name in self._hashes for digest in sorted(self._hashes[name]))
        files.write_text(self._manifest, "\n".join(map(json.dumps, pairs)))

    def save(self) -> None:
        """Write the manifest again, without the hashes of files that were replaced or deleted."""
        if self._is_changed:
            self._write_manifest()

    def _append(self, path: Path, digest: str) -> None:
        """Record a hash before the file is written, so that the file is known even after a kill."""
        if not self._manifest.exists():
            self._write_manifest()
        with self._manifest.open("a", encoding="ascii") as manifest:
            manifest.write("\n" + json.dumps([self.name_of(path), digest]))
        self._is_changed = True

    def is_ours(self, path: Path) -> bool:
        """Whether we wrote a file of this name."""
        return bool(self._recorded(path))

    def is_edited(self, path: Path) -> bool:
        """Whether a file is known to differ from what we wrote there, if we wrote anything."""
        return path.is_file() and not self._recorded(path) & {_hash(path), UNRECORDED}

    def keep_if_changed(self, path: Path, *unchanged: str) -> None:
        """Move a file into `kept`, unless it is as we wrote it or has one of these hashes."""
        if path.is_file() and _hash(path) not in {*self._recorded(path), *unchanged}:
            place = unused_name(self._root / KEPT / self.name_of(path))
            place.parent.mkdir(parents=True, exist_ok=True)
            self.moved[path] = path.rename(place)
            if UNRECORDED in self._recorded(path):
                self.moved_unrecorded.add(path)

    @contextlib.contextmanager
    def writing(self, path: Path) -> Iterator[BinaryIO]:
        """Open a file that replaces `path` once it is complete."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with files.writing(path) as draft:
            yield draft
            draft.flush()
            digest = _hash(Path(draft.name)) or UNRECORDED
            self._append(path, digest)
            self.keep_if_changed(path, digest)
        self._hashes[self.name_of(path)] = {digest}

    def write(self, path: Path, content: str | bytes, unless_edited: bool = False) -> None:
        """Write a file. With `unless_edited`, an edited one stays until our content changes."""
        data = content.encode(errors="replace") if isinstance(content, str) else content
        is_same = self._recorded(path) == {hashlib.sha256(data).hexdigest()}
        if unless_edited and is_same and self.is_edited(path):
            self.left_in_place.append(path)
            return
        with self.writing(path) as file:
            file.write(data)

    def remove(self, path: Path) -> None:
        """Remove a file if we wrote it, and then any folders that this leaves empty."""
        if not self.is_ours(path):
            return
        self.keep_if_changed(path)
        path.unlink(missing_ok=True)
        del self._hashes[self.name_of(path)]
        self._is_changed = True
        with contextlib.suppress(OSError):
            for parent in path.relative_to(self._root).parents[:-1]:
                (self._root / parent).rmdir()

    def keep_only(self, folder: Path, names: Collection[str]) -> None:
        """Remove our files from a folder, except those in or at the given relative paths."""
        for path in [path for path in folder.rglob("*") if path.is_file()]:
            inner = path.relative_to(folder)
            if inner.as_posix() not in names and inner.parts[0] not in names:
                self.remove(path)

    def write_folder(self, folder: Path, contents: Mapping[str, bytes]) -> None:
        """Make these our only files in a folder."""
        self.keep_only(folder, contents)
        for name, data in contents.items():
            self.write(folder / name, data)
