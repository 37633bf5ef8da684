"""Measures how much of some code occurs in another text, by shingling.

A shingle is a run of a few consecutive tokens, so spacing, comments and the order of functions do
not matter. With `ignore_names`, neither does a consistent renaming: each name is replaced by the
position at which it first occurs in its shingle.
"""

import re
from collections.abc import Iterator

from pytest_cudagrader.grader.sources.code import CPP, PYTHON, without_comments
from pytest_cudagrader.hosted.bundles.texts import without_markup

Shingle = tuple[str | int, ...]
SHINGLE_TOKENS = 8
# Commas and quotes are skipped, since formatters change them. An attribute's token includes its
# dot, so that `ignore_names` does not replace it.
TOKEN = re.compile(r"\.?\w+|[^\s,'\"\\`]")
# What starts each line of commented-out code, of a quotation, or of a diff.
MARGIN = re.compile(r"(?m)^[ \t]*(?:#+|//+|\*(?= )|>>>|\.\.\.|[>+%-])")
# In a text of more characters than this, rows of plain data are skipped to save time.
LONG_TEXT = 1 << 20
LINE_OF_CODE = re.compile(r"(?m)^(?=.*[a-zA-Z_])(?=.*[=(\[]|.*[:;{]\s*$).*$|^[ \t]*[{}]\s*$")


def shingles(code: str, ignore_names: bool) -> list[Shingle]:
    """The shingle that starts at each token."""
    tokens = TOKEN.findall(code)
    runs = zip(*(tokens[k:] for k in range(SHINGLE_TOKENS)), strict=False)
    if not ignore_names:
        return list(runs)
    return [tuple(run.index(t) if t.isidentifier() else t for t in run) for run in runs]


def _readings(text: str) -> Iterator[str]:
    """The ways in which a text may hold code: plainly, in markup, or commented out."""
    if len(text) > LONG_TEXT:
        text = "\n".join(LINE_OF_CODE.findall(text))
    for shown in {text, without_markup(text)}:
        for lines in {shown, MARGIN.sub("", shown)}:
            yield lines
            for language in (PYTHON, CPP):
                yield without_comments(lines.encode(errors="replace"), language)


def shingles_anywhere(text: str, ignore_names: bool) -> set[Shingle]:
    """The shingles of whatever code a text holds, in its comments and its prose too."""
    readings = {" ".join(TOKEN.findall(reading)) for reading in _readings(text)}
    return {shingle for reading in readings for shingle in shingles(reading, ignore_names)}


def tokens_missing(code: list[Shingle], found: set[Shingle]) -> int:
    """How many of the code's tokens are in none of the shingles that were `found`."""
    starts = (k for k, shingle in enumerate(code) if shingle in found)
    covered = {k + offset for k in starts for offset in range(SHINGLE_TOKENS)}
    return len(code) + SHINGLE_TOKENS - 1 - len(covered)
