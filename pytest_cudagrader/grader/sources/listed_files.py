"""Chooses the versions of the further files that `file` lists, to go with a version of the first."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, product
from pathlib import PurePosixPath

from pytest_cudagrader.grader.sources.code import PYTHON, names_defined
from pytest_cudagrader.grader.sources.encoding import for_python
from pytest_cudagrader.grader.sources.file_names import HEADER, shared_start
from pytest_cudagrader.grader.sources.imports import refers_to
from pytest_cudagrader.grader.sources.members import Member
from pytest_cudagrader.grader.sources.snapshot import MOST_BYTES
from pytest_cudagrader.grader.sources.source_files import SourceFile
from pytest_cudagrader.grader.sources.starters import source_at
from pytest_cudagrader.grader.sources.versions import starters_among
from pytest_cudagrader.grader.sources.wanted import Likeness, Wanted
from pytest_cudagrader.system.front_ends import SOURCE_SUFFIXES

MOST_COMBINATIONS = 256
INCLUDE = re.compile(r'(?m)^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"')


def _distance(one: SourceFile, other: SourceFile) -> int:
    """How many folders lie between the two copies of the project that hold these files."""
    ours, theirs = one.root.split("/")[:-1], other.root.split("/")[:-1]
    shared = shared_start(ours, theirs)
    return 0 if one.home == other.home else len(ours) + len(theirs) - 2 * shared


def _affixes(source: SourceFile) -> str:
    """What a file's name has beside the listed one, such as " (1)" or "_final"."""
    own, listed = (PurePosixPath(p).stem.casefold() for p in (source.path, source.entry.file))
    return own.replace(listed, "", 1)


def _is_addressed(source: SourceFile, main: SourceFile) -> bool:
    """Whether the main file names the folder of a file that is out of place, as `lib.utils` does."""
    folder = re.escape(PurePosixPath(source.root).name)
    is_elsewhere = _distance(source, main) and source.path.startswith(main.root)
    return bool(is_elsewhere and re.search(rf"\b{folder}([./]| import)", main.code))


class ListedFiles:
    """The `sources` of a submission that could be the further listed files."""

    def __init__(self, sources: Sequence[SourceFile], wanted: Wanted) -> None:
        self._wanted, self._all = wanted, sources
        self._mains = [own for own in sources if own.entry.is_main]
        self.sources = [own for own in sources if not own.entry.is_main and self._is_version(own)]

    def _is_version(self, source: SourceFile) -> bool:
        """Whether a source could take the listed file's place, and is no helper or test of it."""
        entry, name = source.entry, PurePosixPath(source.path).name
        if source.likeness == Likeness.SAME:
            targets = (posixpath.basename(path) for path in INCLUDE.findall(source.code))
            return source.code.count("\n") > 1 or PurePosixPath(entry.file).name not in targets
        is_helper = any(refers_to(own.code, name) for own in self._all if own.path != source.path)
        return not is_helper and bool(source.functions or not entry.functions)

    def _stand_in(self, source: SourceFile, is_alone: bool) -> list[SourceFile]:
        """The course's version of the main file, as if it had been handed in with this source."""
        layout = source.entry.layout
        entry = next(entry for entry in self._wanted.entries if entry.layout is layout)
        if not (layout.starter_folder and (text := source_at(layout.starter_folder / entry.file))):
            return []
        notes = (left_out(entry.file),) if is_alone else ()
        path, like = source.root + entry.file, Likeness.SAME
        return [SourceFile(path, entry.file, text, entry, like, writes=source.writes, notes=notes)]

    def with_starters(self, versions: Sequence[SourceFile], may_stand_in: bool) -> list[SourceFile]:
        """The main file's `versions`, and each starter whose work lies in another listed file."""
        found = list(versions)
        named = [own for own in versions if own.likeness < Likeness.OTHER]
        named += starters_among(self._mains)
        for source in (own for own in self.sources if own.is_changed(self._wanted)):
            mains = [m for m in named if m.entry.layout is source.entry.layout]
            mains = [main for main in mains if main.path != source.path]
            if not mains and may_stand_in:
                named += (mains := self._stand_in(source, is_alone=not versions))
            nearest = sorted(mains, key=lambda main: _distance(main, source))[:1]
            found += [main for main in nearest if main not in found]
        return found

    def _options(
        self, file: str, main: SourceFile, versions: Sequence[SourceFile]
    ) -> list[SourceFile | None]:
        """What to grade as one file, with the likeliest first. None is the course's version."""
        mains = [*versions, *starters_among(self._mains)]

        def place(own: SourceFile) -> tuple[object, ...]:
            return own.likeness, _distance(own, main), not own.entry.is_in_folder(own.path)

        def rank(own: SourceFile) -> tuple[object, ...]:
            is_apart = own.notebook != main.notebook, _affixes(own) != _affixes(main)
            return *place(own), *is_apart, own.latest_first, own.name

        def is_ours(own: SourceFile) -> bool:
            return all(_distance(own, main) <= _distance(own, other) for other in mains)

        def is_certain(own: SourceFile) -> bool:
            has_one_reading = sum(s.name == own.name for s in self._all) == 1
            return (
                own.likeness == Likeness.SAME and has_one_reading and not _is_addressed(own, main)
            )

        found = [s for s in self.sources if s.entry.file == file and s.path != main.path]
        ours = sorted(filter(is_ours, found), key=rank)
        changed = [own for own in ours or sorted(found, key=rank) if own.is_changed(self._wanted)]
        distinct = {own.code: own for own in reversed(changed)}.values()
        options: list[SourceFile | None] = [own for own in changed if own in distinct]
        # An unchanged file may be meant, if the changed ones are stray copies.
        for own in [own for own in ours if own.likeness == Likeness.SAME][:1]:
            options += [own] if all(place(own) < place(other) for other in changed) else []
        return options if any(map(is_certain, ours)) and options else [*options, None]

    def choices(
        self, main: SourceFile, versions: Sequence[SourceFile]
    ) -> list[tuple[str, list[SourceFile]]]:
        """Each set of files to grade with `main`, and a name for the whole. The likeliest is first."""
        options = [self._options(file, main, versions) for file in main.entry.layout.others]

        def rank(choice: tuple[SourceFile | None, ...]) -> tuple[int, int]:
            return choice.count(None), sum(map(list.index, options, choice))

        found = []
        for choice in sorted(islice(product(*options), MOST_COMBINATIONS), key=rank):
            chosen = list(filter(None, choice))
            if len({own.path for own in chosen}) == len(chosen):
                open_ones = (own for own, all_ in zip(choice, options, strict=True) if all_[1:])
                names = " and ".join(own.name for own in open_ones if own)
                found.append((f"{main.name} with {names}" if names else main.name, chosen))
        return found


def left_out(file: str) -> str:
    return f"{file} was not handed in, so the course's version was used"


def _text(member: Member) -> str:
    return for_python(member.read(MOST_BYTES)).decode(errors="replace")


def _included(name: str, member: Member) -> Iterator[str]:
    """The paths that a source's quoted includes lead to, from its own folder."""
    for path in INCLUDE.findall(_text(member)):
        yield posixpath.normpath(posixpath.join(posixpath.dirname(name), path))


def _needed_by(source: SourceFile, extras: Mapping[str, Member]) -> dict[str, Member]:
    """The sources around one that it includes or imports, by their paths from its folder."""
    around = {
        p.removeprefix(source.home): m for p, m in extras.items() if p.startswith(source.home)
    }
    found, codes = dict[str, Member](), [source.code]
    for code in codes:  # The list grows.
        for name in [name for name in around if refers_to(code, name)]:
            found[name] = member = around.pop(name)
            codes.append(_text(member))
    return found


def _gives_way(version: SourceFile, chosen: SourceFile) -> bool:
    """Whether a file is only another version of the chosen one, and no further part of the work."""
    names = (names_defined(own.code, own.entry.language) for own in (version, chosen))
    return version is chosen or version.likeness == Likeness.SAME or bool(set.intersection(*names))


class Arrangement:
    """The `files` around a main source, as the listed files are moved to their own paths."""

    def __init__(self, files: Mapping[str, Member], main: SourceFile) -> None:
        taken = {name.casefold() for name in main.entry.layout.others}
        self.files = {name: own for name, own in files.items() if name.casefold() not in taken}
        self._main, self._moved = main, dict[str, str]()

    def _remove(self, path: str, new_name: str = "") -> None:
        listed = self._main.entry.layout.students_files
        for name in [n for n, own in self.files.items() if own.path == path and n not in listed]:
            del self.files[name]
            self._moved |= {name: new_name} if new_name else {}

    def place(
        self, chosen: SourceFile, versions: Iterable[SourceFile], extras: Mapping[str, Member]
    ) -> None:
        """Put a file in its place, with the `extras` that it needs, and without its other `versions`."""
        entry, is_header = chosen.entry, bool(HEADER.search(chosen.entry.file))
        is_python = entry.language == PYTHON
        for own in (own for own in versions if _gives_way(own, chosen)):
            if own.home == chosen.home and not (is_python and _is_addressed(own, self._main)):
                self._remove(own.path, entry.file)
            elif not (is_python or is_header):  # A build may link every source that it finds.
                self._remove(own.path)
        if chosen.root != self._main.root or not entry.is_in_folder(chosen.path):
            for name, member in _needed_by(chosen, extras).items():
                if is_header:  # Two copies would both be included.
                    self._remove(member.path, entry.folder + name)
                self.files.setdefault(entry.folder + name, member)
        self.files[entry.file] = Member.holding(chosen.path, chosen.text)

    def forward_includes(self) -> None:
        """Leave a header at each old path that an include still leads to."""
        sources = [own for own in self.files.items() if own[0].endswith(SOURCE_SUFFIXES)]
        included = {path for own in sources for path in _included(*own)} if self._moved else set()
        for name in included & self._moved.keys():
            target = posixpath.relpath(f"/{self._moved[name]}", posixpath.dirname(f"/{name}"))
            self.files.setdefault(name, Member.holding(name, f'#include "{target}"\n'.encode()))


def arranged(
    files: Mapping[str, Member],
    main: SourceFile,
    chosen: Sequence[SourceFile],
    listed: Sequence[SourceFile],
    members: Iterable[Member],
) -> dict[str, Member]:
    """The `files` around `main`, with the `chosen` ones of the `listed` at their own paths."""
    taken = {main.path, *(own.path for own in listed)}
    extras = {
        m.path: m for m in members if m.path.endswith(SOURCE_SUFFIXES) and m.path not in taken
    }
    arrangement = Arrangement(files, main)
    for own in chosen:
        in_use = {other.path for other in (main, *chosen) if other is not own}
        versions = (s for s in listed if s.entry is own.entry and s.path not in in_use)
        arrangement.place(own, versions, extras)
    arrangement.forward_includes()
    return arrangement.files
