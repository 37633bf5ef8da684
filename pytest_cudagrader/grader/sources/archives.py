"""Lists what a student sent, together with the contents of the archives among it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice

from pytest_cudagrader.grader.course.layout import is_generated
from pytest_cudagrader.grader.sources.members import (
    ARCHIVE_BYTES,
    MOST_MEMBERS,
    UNSUPPORTED_ARCHIVE,
    Member,
    NotCollected,
    OverLimit,
    archive_members,
    cannot_open,
    is_zip,
)
from pytest_cudagrader.grader.sources.snapshot import is_junk

DEEPEST_NESTING, MOST_ARCHIVES = 3, 16


def checked(members: Iterable[Member], prefix: str = "") -> list[Member]:
    """The members worth keeping. An unsafe path or a flawed member refuses the submission.

    Folders, junk files, build folders and virtual environments, in which links are usual, are left out.
    """
    listed = list(islice(members, MOST_MEMBERS + 1))
    if len(listed) > MOST_MEMBERS:
        raise OverLimit(f"it has more than {MOST_MEMBERS:,} files")
    folders = defaultdict[str, set[str]](set)
    for folder, _, name in (member.path.rpartition("/") for member in listed):
        folders[folder].add(name)
    generated = tuple(
        f"{f}/" for f, names in folders.items() if f and is_generated(names.__contains__)
    )
    kept = []
    for member in listed:
        if member.escapes:
            raise NotCollected("refused", f"the path {member.path} leads out of the submission")
        if member.path.endswith("/") or member.path.startswith(generated):
            continue
        if not any(map(is_junk, member.path.split("/"))):
            if member.flaw:
                raise NotCollected("refused", f"{prefix}{member.path} {member.flaw}")
            kept.append(replace(member, path=prefix + member.path))
    return kept


def unpacked(
    members: list[Member], is_archive: Callable[[Member], bool]
) -> tuple[list[Member], list[NotCollected]]:
    """The members with each archive replaced by its contents, and why any could not be opened."""
    files, errors = list[Member](), list[NotCollected]()
    bytes_left, opened = ARCHIVE_BYTES, 0
    pending = [(member, 0) for member in members]
    for member, depth in pending:  # The list grows as archives are opened.
        try:
            if not is_archive(member):
                files.append(member)
                continue
            if kind := UNSUPPORTED_ARCHIVE.search(member.path):
                raise cannot_open(member.path, kind[1])
            if depth == DEEPEST_NESTING or (opened := opened + 1) > MOST_ARCHIVES:
                cause = "it nests too many archives, like an archive bomb"
                raise OverLimit(f"{member.path} was not opened: {cause}")
            data = member.read(bytes_left)
            bytes_left -= member.size
            inner = checked(archive_members(member.path, data), f"{member.path}/")
            if not is_zip(data):  # A tar file is held in memory unpacked.
                bytes_left -= sum(own.size for own in inner)
            pending += [(replace(own, archive=member.path), depth + 1) for own in inner]
        except NotCollected as error:
            errors.append(error)
    return files, errors
