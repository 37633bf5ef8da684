"""Extracts one kernel and its dependencies from a translation unit's PTX.

A file may have hundreds of a library's kernels, or one that we cannot run. Each kernel is
therefore parsed and assembled with only the functions and variables that it names.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from pytest_cudagrader.device.emulator.ptx.blocks import reachable

# The start of a declaration at the top level, with its kind and its name.
DECLARATION = re.compile(
    r"^[ \t]*(?:\.(?:visible|extern|weak|common)\s+)?\.(entry|func|global|const|shared)\b"
    r"(?:\s*\([^)]*\))?(?:\s*\.\w+(?:\([^)]*\))?|\s+\d+)*\s+([\w$%]+)",
    re.MULTILINE,
)
MARK = re.compile(r"//[^\n]*|[{};]")
WORD = re.compile(r"[A-Za-z_$][\w$]*")
CALL = re.compile(r"\bcall(?:\.uni)?\s[^;]*")
INDIRECT = ".callprototype", ".calltargets"


@dataclass(frozen=True)
class _Piece:
    """A function or a variable, or with no `kind` the text between two."""

    kind: str
    name: str
    text: str

    @cached_property
    def words(self) -> set[str]:
        return set(WORD.findall(self.text))


def _end(text: str, start: int, has_body: bool) -> int:
    """Where the declaration that begins at `start` ends."""
    depth = 0
    for mark in MARK.finditer(text, start):
        depth += (mark[0] == "{") - (mark[0] == "}")
        if not depth and (mark[0] == ";" or (has_body and mark[0] == "}")):
            return mark.end()
    return len(text)


def _pieces(text: str) -> Iterator[_Piece]:
    position = 0
    while found := DECLARATION.search(text, position):
        yield _Piece("", "", text[position : found.start()])
        position = _end(text, found.end(), found[1] in ("entry", "func"))
        yield _Piece(found[1], found[2], text[found.start() : position])
    yield _Piece("", "", text[position:])


class Unit:
    """The PTX texts of one file, or of several that are linked."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = [list(_pieces(text)) for text in texts]
        self._named: dict[str, list[_Piece]] = {}
        for piece in (piece for pieces in self._texts for piece in pieces if piece.kind):
            self._named.setdefault(piece.name, []).append(piece)

    def _with_only(self, names: set[str]) -> list[str]:
        kept = ([p for p in pieces if not p.kind or p.name in names] for pieces in self._texts)
        return ["".join(p.text for p in pieces) for pieces in kept if any(p.kind for p in pieces)]

    @cached_property
    def _pointed_at(self) -> set[str]:
        """The functions whose addresses are taken anywhere."""
        functions = {name for name, each in self._named.items() if each[0].kind == "func"}
        found: set[str] = set()
        for piece in (piece for each in self._named.values() for piece in each):
            found |= set(WORD.findall(CALL.sub("", piece.text))) - {piece.name}
        return functions & found

    def _needed_by(self, name: str) -> list[str]:
        pieces = self._named.get(name, [])
        words = {word for piece in pieces for word in piece.words}
        if any(sign in piece.text for piece in pieces for sign in INDIRECT):
            words |= self._pointed_at
        return sorted(words & self._named.keys())

    def variables(self) -> list[str]:
        kinds = "global", "const"
        return self._with_only(
            {name for name, each in self._named.items() if each[0].kind in kinds}
        )

    def kernel(self, entry: str) -> list[str]:
        return self._with_only({entry, *reachable([entry], self._needed_by)})
