"""Finds the assignment's file among what one student sent, and the source files beside it."""

import io
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import PurePosixPath

from pytest_cudagrader.grader.sources.data_files import choose_data, is_data
from pytest_cudagrader.grader.sources.encoding import for_python
from pytest_cudagrader.grader.sources.imports import borrowed
from pytest_cudagrader.grader.sources.languages import links_in
from pytest_cudagrader.grader.sources.members import (
    ARCHIVE,
    ARCHIVE_BYTES,
    CLOSED_ARCHIVE,
    MOST_MEMBERS,
    Member,
    NotCollected,
    archive_members,
    cannot_open,
    is_zip,
)
from pytest_cudagrader.grader.sources.notebooks import LARGEST_NOTEBOOK, files_from
from pytest_cudagrader.grader.sources.snapshot import MOST_BYTES, MOST_FILES, Files, is_litter
from pytest_cudagrader.grader.sources.wanted import EntryFile, Wanted
from pytest_cudagrader.system.front_ends import SOURCE_SUFFIXES
from pytest_cudagrader.system.notebooks import NOTEBOOK, BrokenNotebook

DEEPEST_NESTING, MOST_ARCHIVES, MOST_CANDIDATES, LONGEST_NAME = 3, 16, 20, 200


def _text(data: bytes) -> bytes:
    return for_python(data).replace(b"\r\n", b"\n").strip()


@dataclass(frozen=True)
class Work:
    """A student's collected source files, with notes for the instructor on each choice made."""

    files: Files
    notes: list[str] = field(default_factory=list)


def _checked(members: Iterable[Member], prefix: str = "") -> list[Member]:
    """The members worth keeping. An unsafe path or a flawed member refuses the submission.

    Folders, litter and virtual environments, in which links are usual, are left out.
    """
    listed = list(islice(members, MOST_MEMBERS + 1))
    if len(listed) > MOST_MEMBERS:
        raise NotCollected("refused", f"it has more than {MOST_MEMBERS:,} files")
    marker = "pyvenv.cfg"
    environments = tuple(m.path[: -len(marker)] for m in listed if m.path.endswith(f"/{marker}"))
    kept = []
    for member in listed:
        if member.escapes:
            raise NotCollected("refused", f"the path {member.path} leads out of the submission")
        if member.path.endswith("/") or member.path.startswith(environments):
            continue
        if not any(map(is_litter, member.path.split("/"))):
            if member.flaw:
                raise NotCollected("refused", f"{prefix}{member.path} {member.flaw}")
            kept.append(replace(member, path=prefix + member.path))
    return kept


def _candidates(
    members: list[Member], wanted: EntryFile, fits: Callable[[str], bool]
) -> list[tuple[Member, bytes]]:
    """The members whose paths fit, each with its text."""
    named = [member for member in members if fits(member.path)]
    named = [member for member in named if wanted.is_in_folder(member.path)] or named
    if len(named) > MOST_CANDIDATES:
        raise NotCollected("ambiguous", f"it has {len(named):,} files like {wanted.file}")
    return [(member, _text(member.read(MOST_BYTES // len(named)))) for member in named]


def _has_work(members: list[Member], wanted: EntryFile) -> bool:
    """Whether a file of the wanted name differs from the starter."""
    return any(
        not wanted.is_starter(text) for _, text in _candidates(members, wanted, wanted.is_named)
    )


def _unpacked(members: list[Member], wanted: Wanted) -> list[Member]:
    """The members with archives opened, level by level, until the student's work is found."""
    room, opened = ARCHIVE_BYTES, 0
    for depth in range(DEEPEST_NESTING + 1):
        archives = [member for member in members if ARCHIVE.search(member.path)]
        opened_up = _with_notebooks_opened(members, wanted)[0] if archives else []
        if not archives or any(_has_work(opened_up, entry) for entry in wanted.entries):
            break
        opened += len(archives)
        if depth == DEEPEST_NESTING or opened > MOST_ARCHIVES:
            raise NotCollected("refused", "it nests too many archives, like an archive bomb")
        members = [member for member in members if not ARCHIVE.search(member.path)]
        for archive in archives:
            data = archive.read(room)
            inner = _checked(archive_members(archive.path, data), f"{archive.path}/")
            room -= archive.size
            if not is_zip(data):  # A tar file is held in memory unpacked.
                room -= sum(member.size for member in inner)
            members += inner
    return members


def _near_miss(members: list[Member], wanted: EntryFile) -> Member | None:
    """The only file that is nearly named like the wanted one, and is not the starter."""
    found = _candidates(members, wanted, wanted.is_nearly_named)
    by_text = {text: member for member, text in reversed(found) if not wanted.is_starter(text)}
    if len(by_text) > 1:
        paths = " and ".join(sorted(member.path for member in by_text.values())[:3])
        raise NotCollected("ambiguous", f"{paths} could each be {wanted.file}; rename one")
    return next(iter(by_text.values()), None)


def _missing(members: list[Member], file: str) -> NotCollected:
    held = ", ".join(member.path for member in members[:5]) or "nothing"
    return NotCollected("missing", f"there is no {file}; it holds {held}")


def _choose(members: list[Member], wanted: EntryFile) -> tuple[Member, list[str]]:
    """The file to grade among those with the wanted name, and a note on any passed over."""
    if not _has_work(members, wanted):
        if near := _near_miss(members, wanted):
            return near, [f"graded {near.path} in place of {wanted.file}"]
        for member in members:
            if kind := CLOSED_ARCHIVE.search(member.path):
                raise cannot_open(member.path, kind[1])
    found = _candidates(members, wanted, wanted.is_named)
    if not found:
        raise _missing(members, wanted.file)
    changed = [pair for pair in found if not wanted.is_starter(pair[1])] or found
    # Prefer the file at the starter's path: the student's own runs graded that one.
    best = [pair for pair in changed if wanted.is_in_place(pair[0].path)] or changed
    chosen, text = min(best, key=lambda pair: (pair[0].path.count("/"), len(pair[0].path)))
    home = PurePosixPath(chosen.path).parent
    rivals = [
        m.path for m, t in best if t != text and home not in PurePosixPath(m.path).parents[1:]
    ]
    if rivals:
        raise NotCollected("ambiguous", f"{chosen.path} and {rivals[0]} differ; remove one")
    others = [member.path for member, other in changed if other != text]
    return chosen, [f"graded {chosen.path}, not {', '.join(others[:3])}"] if others else []


def _with_notebooks_opened(
    members: list[Member], wanted: Wanted
) -> tuple[list[Member], dict[str, str]]:
    """The members, and the files that their notebooks stand for, each with its notebook's path.

    A file with work in it comes before any notebook.
    """
    notebooks = {
        m.path: partial(m.read, LARGEST_NOTEBOOK) for m in members if NOTEBOOK.search(m.path)
    }
    if not notebooks or any(_has_work(members, entry) for entry in wanted.entries):
        return members, {}
    try:
        found = files_from(
            notebooks,
            wanted.files,
            lambda script: bool(wanted.named(script) or wanted.is_nearly_named(script)),
            lambda text: any(entry.is_starter(text) for entry in wanted.entries),
        )
    except BrokenNotebook as broken:
        raise NotCollected("refused", str(broken)) from None
    made = [Member(name, len(data), partial(io.BytesIO, data)) for name, (_, data) in found.items()]
    return [*(m for m in members if m.path not in found), *made], {n: found[n][0] for n in found}


def _choose_language(members: list[Member], wanted: Wanted) -> tuple[EntryFile, Member, list[str]]:
    """As `_choose`, in the language in which the student has worked."""
    entries = (
        [entry for entry in wanted.entries if _has_work(members, entry)]
        or [entry for entry in wanted.entries if _near_miss(members, entry)]
        or [entry for entry in wanted.entries if _candidates(members, entry, entry.is_named)][:1]
    )
    if not entries and not any(CLOSED_ARCHIVE.search(member.path) for member in members):
        raise _missing(members, str(wanted))
    choices = [(entry, *_choose(members, entry)) for entry in entries or wanted.entries]
    if len(choices) == 1 or links_in(_text(choices[0][1].read(MOST_BYTES)), choices[1][0].file):
        return choices[0]
    for (entry, own, notes), (rival, other, _) in (choices, choices[::-1]):
        is_above = PurePosixPath(own.path).parent in PurePosixPath(other.path).parents[1:]
        is_in_place = entry.is_in_place(own.path) and not rival.is_in_place(other.path)
        if is_in_place or (is_above and not rival.is_in_place(other.path) and not rival.folder):
            return entry, own, [*notes, f"graded {own.path}, not {other.path}"]
    paths = " and ".join(member.path for _, member, _ in choices)
    raise NotCollected("ambiguous", f"{paths} both have work in them; remove one")


def _root(entry: Member, wanted: EntryFile) -> str:
    """The folder that stands for the assignment's, with its last slash, or ""."""
    home = entry.path[: entry.path.rfind("/") + 1]
    return home[: len(home) - len(wanted.folder)] if wanted.is_in_folder(entry.path) else home


def _beside(members: list[Member], entry: Member, wanted: EntryFile) -> dict[str, Member]:
    """The sources and data files, by their paths in the course's layout.

    A file that was handed in without its folder is put there, with those around it.
    """
    home, root = entry.path[: entry.path.rfind("/") + 1], _root(entry, wanted)
    found = {}
    for member in members:
        if (
            member is not entry
            and member.path.startswith(root)
            and (member.path.endswith(SOURCE_SUFFIXES) or is_data(member.path[len(root) :]))
        ):
            inner = member.path.startswith(home)
            name = wanted.folder + member.path[len(home) :] if inner else member.path[len(root) :]
            if not ((inner and wanted.is_named(name)) or wanted.layout.is_replaced(name)):
                found[name] = member
    return found | {wanted.file: entry}


def _read_sources(sources: dict[str, Member]) -> dict[str, bytes]:
    if len(sources) > MOST_FILES or sum(member.size for member in sources.values()) > MOST_BYTES:
        raise NotCollected("refused", "it has too much source code")
    files = {name: for_python(sources[name].read(MOST_BYTES)) for name in sorted(sources)}
    if sum(map(len, files.values())) > MOST_BYTES:
        raise NotCollected("refused", "it has too much source code, as UTF-8")
    return files


def _check_names(files: Files) -> None:
    folders = {str(parent).casefold() for name in files for parent in PurePosixPath(name).parents}
    for name in files:
        if (
            name.casefold() in folders
            or len(name.encode()) > LONGEST_NAME
            or re.search("[\0:]", name)
        ):
            raise NotCollected("refused", f"{name} cannot be the name of a file")


def locate(given: Iterable[Member], wanted: Wanted) -> Work:
    """Collect the assignment's file and what it needs, or raise `NotCollected`."""
    members, origins = _with_notebooks_opened(_unpacked(_checked(given), wanted), wanted)
    language, entry, notes = _choose_language(members, wanted)
    if notebook := origins.get(entry.path):
        notes = [note.replace(f"graded {entry.path}", f"graded {notebook}") for note in notes]
    notes += [f"{m.path} was not opened" for m in members if CLOSED_ARCHIVE.search(m.path)][:3]
    beside = _beside(members, entry, language)
    for other in set(wanted.files) - {language.file}:
        if language != wanted.entries[0] or not links_in(_text(entry.read(MOST_BYTES)), other):
            beside.pop(other, None)
    files = _read_sources({n: m for n, m in beside.items() if n.endswith(SOURCE_SUFFIXES)})
    modules = {m.path: m for m in members if m.path.endswith(".py") and m.size < MOST_BYTES // 100}

    def module(path: str) -> bytes | None:
        return for_python(modules[path].read(MOST_BYTES)) if path in modules else None

    files |= borrowed(files, _root(entry, language), language.assignment, module)
    sizes = {name: member.size for name, member in beside.items() if name not in files}
    data, left_out = choose_data(sizes, files.values())
    files |= {name: beside[name].read(MOST_BYTES) for name in data}
    _check_names(files)
    return Work(files, notes + left_out)
