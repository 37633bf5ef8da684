"""One interface to the files of a folder, an archive or a commit. Files are read on demand."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import re
import stat
import subprocess
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Literal

from pytest_cudagrader.grader.course.layout import is_generated_folder
from pytest_cudagrader.grader.sources.snapshot import is_junk
from pytest_cudagrader.system.errors import UsageError
from pytest_cudagrader.system.limits import MIB

ARCHIVE = re.compile(r"(?i)\.(zip|tar|tgz|tar\.(gz|bz2|xz))$")
# Archives that the standard library cannot open, by their names and by their first bytes.
UNSUPPORTED_ARCHIVE = re.compile(r"(?i)\.(rar|7z|zipx|tar\.zst|sitx?|dmg)$")
UNSUPPORTED_MAGIC = {b"Rar!": "rar", b"7z\xbc\xaf": "7z"}
MOST_MEMBERS = 50_000
# The largest archive within a submission, both as it is packed and as a decompressed tar.
ARCHIVE_BYTES = 128 * MIB
# A file over LARGE_BYTES with a compression ratio over MOST_COMPRESSION is taken for a zip bomb.
LARGE_BYTES, MOST_COMPRESSION = 32 * MIB, 200
READ_ERRORS = (
    *(OSError, EOFError, ValueError, RuntimeError, OverflowError),
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
)
# A tar file's decompressor, by the file's first two bytes.
UNPACKERS: dict[bytes, Callable[..., io.BufferedIOBase]] = {
    b"\x1f\x8b": gzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
}
LINK, IRREGULAR = "is a link", "is no regular file"
CollectionStatus = Literal["missing", "refused", "ambiguous", "duplicate"]


class NotCollected(Exception):
    """There is nothing that could safely be graded as this student's work."""

    def __init__(self, status: CollectionStatus, reason: str) -> None:
        super().__init__(reason)
        self.status: CollectionStatus = status


class OverLimit(NotCollected):
    """The work is beyond one of the grader's own limits, which is no fault of the student's."""

    def __init__(self, reason: str) -> None:
        super().__init__("refused", reason)


def cannot_open(name: str, kind: str) -> NotCollected:
    problem = f"{name} is a {kind.lower()} archive, which we cannot open"
    return OverLimit(f"{problem}; unpack it, or ask for a zip file")


@dataclass(frozen=True)
class Member:
    """One file of a folder, an archive or a commit, not yet read.

    `flaw`, if set, says why the file must not be read, in words that follow its path: "is a link".
    `archive` is the path of the archive within the submission that holds the file, if one does.
    """

    path: str
    size: int
    open: Callable[[], IO[bytes] | None]
    flaw: str = ""
    archive: str = ""

    @property
    def escapes(self) -> bool:
        """Whether the path is absolute, names a drive or has a `..` in it."""
        return bool(re.search(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)", self.path))

    @classmethod
    def holding(cls, path: str, data: bytes) -> "Member":
        return cls(path, len(data), partial(io.BytesIO, data))

    def start(self) -> bytes:
        """The first bytes, which are enough to tell an archive or a notebook from a source."""
        with refusing_on_error(self.path), self.open() or io.BytesIO() as file:
            return file.read(tarfile.BLOCKSIZE)

    def read(self, most: int) -> bytes:
        """The file's contents. Raises NotCollected if it is damaged, or over `most` bytes."""
        if self.size > most:
            raise OverLimit(f"{self.path} is too large, at {self.size:,} bytes")
        with refusing_on_error(self.path), self.open() or io.BytesIO() as file:
            return file.read(self.size)


@contextlib.contextmanager
def refusing_on_error(name: str) -> Iterator[None]:
    """Turns an error in reading or unpacking `name` into a refusal of the submission."""
    try:
        yield
    except READ_ERRORS as error:
        reason = getattr(error, "strerror", None) or error
        raise NotCollected("refused", f"{name} cannot be read: {reason}") from error


def _tidy(path: str) -> str:
    """The path with single forward slashes, and without `./`.

    Windows writes backslashes into archives, against PKWARE's APPNOTE 4.4.17.1, and tar writes a
    leading dot.
    """
    text = path.encode(errors="replace").decode().replace("\\", "/")
    return re.sub(r"(?<![^/])\./|(?<=/)/", "", text)


def _flaw(mode: int) -> str:
    if stat.S_ISLNK(mode):
        return LINK
    return "" if stat.S_ISREG(mode) else IRREGULAR


def path_member(path: Path, name: str) -> Member:
    with refusing_on_error(name):
        status = path.lstat()
    return Member(_tidy(name), status.st_size, lambda: path.open("rb"), _flaw(status.st_mode))


def folder_members(folder: Path) -> Iterator[Member]:
    """The files below a folder, without junk folders, build folders and virtual environments.

    No link is followed.
    """
    pending = [(folder, "")]
    while pending:
        parent, start = pending.pop()
        with refusing_on_error(start or parent.name):
            paths = sorted(parent.iterdir())
            folders = {path for path in paths if stat.S_ISDIR(path.lstat().st_mode)}
        for path in paths:
            if path not in folders:
                yield path_member(path, start + path.name)
            elif not is_junk(path.name) and not is_generated_folder(path):
                pending.append((path, f"{start}{path.name}/"))


def _zip_name(info: zipfile.ZipInfo) -> str:
    """A zip entry's name, read as UTF-8 wherever it is valid as such.

    Without flag bit 11 a name should be in code page 437 (PKWARE's APPNOTE, appendix D), but macOS
    writes UTF-8 without the flag: https://github.com/weichsel/ZIPFoundation/issues/63
    """
    with contextlib.suppress(UnicodeError):
        return info.filename if info.flag_bits & 0x800 else info.filename.encode("cp437").decode()
    return info.filename


def zip_members(archive: zipfile.ZipFile) -> Iterator[Member]:
    """A zip file's entries, each with a flaw if it is unsafe or impossible to read."""
    for info in archive.infolist():
        flaw = LINK if stat.S_ISLNK(info.external_attr >> 16) else ""
        if info.file_size > max(LARGE_BYTES, MOST_COMPRESSION * info.compress_size):
            flaw = f"unpacks to {info.file_size:,} bytes, like an archive bomb"
        elif info.flag_bits & 1:  # PKWARE's APPNOTE 4.4.4, bit 0.
            flaw = "is encrypted"
        elif info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # zipfile unpacks these without a limit: https://github.com/python/cpython/issues/156002
            flaw = "is packed by a method whose size cannot be bounded"
        yield Member(_tidy(_zip_name(info)), info.file_size, partial(archive.open, info), flaw)


def _tar_members(name: str, data: bytes) -> Iterator[Member]:
    if unpack := UNPACKERS.get(data[:2]):
        with unpack(io.BytesIO(data)) as file:
            # Measured first, so that a bomb is never held in memory.
            if file.seek(ARCHIVE_BYTES + 1) > ARCHIVE_BYTES:
                raise OverLimit(f"{name} unpacks to too much, like an archive bomb")
            file.seek(0)
            data = file.read()
    archive = tarfile.TarFile(fileobj=io.BytesIO(data))
    for info in archive:
        if not info.isdir():
            flaw = LINK if info.issym() or info.islnk() else "" if info.isreg() else IRREGULAR
            yield Member(_tidy(info.name), info.size, partial(archive.extractfile, info), flaw)


def is_zip(data: bytes) -> bool:
    return data.startswith(b"PK")


def starts_as_archive(start: bytes) -> bool:
    is_tar = start[257:262] == b"ustar"
    is_packed = start.startswith((b"PK\3\4", b"\x1f\x8b", b"BZh", b"\xfd7zXZ"))
    return is_tar or is_packed or start[:4] in UNSUPPORTED_MAGIC


def archive_members(name: str, data: bytes) -> Iterator[Member]:
    """The files of a zip or tar archive, told apart by content since students rename archives."""
    if kind := UNSUPPORTED_MAGIC.get(data[:4]):
        raise cannot_open(name, kind)
    with refusing_on_error(name):
        if is_zip(data):
            yield from zip_members(zipfile.ZipFile(io.BytesIO(data)))
        else:
            yield from _tar_members(name, data)


def _git(clone: Path, *arguments: str) -> bytes:
    """Runs git on a student's untrusted clone, and returns the output.

    The clone's own configuration could name commands, to run when an object has to be fetched or
    as a file monitor, so both are off. See GIT_ALLOW_PROTOCOL in git(1), and core.fsmonitor in
    git-config(1).
    """
    settings = {"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1"}
    options = [f"--git-dir={clone / '.git'}", "--no-replace-objects", "-c", "core.fsmonitor=false"]
    try:
        return subprocess.run(
            ["git", *options, *arguments],
            env=os.environ | settings,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
            check=True,
        ).stdout
    except FileNotFoundError:
        raise UsageError("--commits needs git, which is not installed") from None
    except subprocess.SubprocessError:
        raise NotCollected("missing", f"git cannot read {arguments[-1]} in the clone") from None


def commit_members(clone: Path, commit: str) -> Iterator[Member]:
    """The files of one commit, read from the clone's objects without a checkout."""
    if (clone / ".git").is_symlink() or not (clone / ".git").is_dir():
        raise NotCollected("refused", "a commit is listed, but the folder is no git clone")

    def opening(name: str) -> IO[bytes]:
        return io.BytesIO(_git(clone, "cat-file", "blob", name))

    listed = _git(clone, "ls-tree", "-r", "-l", "-z", "--full-tree", "--end-of-options", commit)
    # Each row is "MODE TYPE OBJECT SIZE", a tab and the path: git-ls-tree(1), "Output format".
    for row in listed.decode(errors="replace").split("\0")[:-1]:
        about, _, path = row.partition("\t")
        mode, kind, name, size = about.split()
        if kind == "blob" and size.isdigit():
            yield Member(_tidy(path), int(size), partial(opening, name), _flaw(int(mode, 8)))
