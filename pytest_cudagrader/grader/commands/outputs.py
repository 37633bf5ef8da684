"""Compares what a command printed and wrote with what it did for the model solution."""

import math
import re
from collections.abc import Sequence

from pytest_cudagrader.grader.course.config import Correctness
from pytest_cudagrader.records.exchanges import digest
from pytest_cudagrader.system.text import COLOUR, as_text

NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")
LONGEST_LINE = 200
# A larger file, or one that is not text, is compared by its hash.
LARGEST_TEXT = 1 << 20


def _lines(text: str) -> list[str]:
    """The lines that are not blank, with each run of spaces as one."""
    return [" ".join(words) for line in text.splitlines() if (words := line.split())]


def last_lines(text: str, count: int = 6) -> str:
    lines = [line.rstrip() for line in COLOUR.sub("", text).splitlines() if line.strip()]
    return "\n".join(f"    {as_text(line, LONGEST_LINE)}" for line in lines[-count:])


def _match_text(found: re.Match[str]) -> str:
    parts = filter(None, found.groups()) if found.groups() else [found[0]]
    return " ".join(" ".join(parts).split())


def selected_lines(printed: str, rule: bool | str) -> list[str]:
    """The lines that a task's `output` selects. For a pattern, each match or its groups is one."""
    if isinstance(rule, bool):
        return _lines(printed) if rule else []
    return list(map(_match_text, re.finditer(rule, printed.replace("\r\n", "\n"), re.MULTILINE)))


def file_lines(data: bytes) -> list[str]:
    if len(data) <= LARGEST_TEXT and b"\0" not in data and data.isascii():
        return _lines(data.decode())
    return [f"{len(data):,} bytes with the hash {digest(data).hex()}"]


def _is_same(line: str, wanted: str, rules: Correctness) -> bool:
    if line == wanted or (rules.rtol is None and rules.atol is None):
        return line == wanted
    own, theirs = NUMBER.split(line), NUMBER.split(wanted)
    return own[::2] == theirs[::2] and all(
        math.isclose(float(a), float(b), rel_tol=rules.rtol or 0, abs_tol=rules.atol or 0)
        for a, b in zip(own[1::2], theirs[1::2], strict=True)
    )


def _ends_with(line: str, wanted: str, rules: Correctness) -> bool:
    """A debugging print with no newline may come before a line, unless it runs on into a number."""
    start = len(line) - len(wanted)
    runs_on = NUMBER.match(wanted) and re.search(r"[-\d.]$", line[:start])
    return _is_same(line, wanted, rules) or (line.endswith(wanted) and not runs_on)


def _quoted(line: str) -> str:
    return f'"{as_text(line, LONGEST_LINE)}"'


def first_difference(lines: Sequence[str], wanted: Sequence[str | None], rules: Correctness) -> str:
    """How lines differ from the wanted ones, or "". None stands for any line."""
    for line, own in zip(lines, wanted, strict=False):
        if own is not None and not _is_same(line, own, rules):
            return f"{_quoted(line)} where {_quoted(own)} is expected"
    if len(lines) > len(wanted):
        return f"{_quoted(lines[len(wanted)])}, which is not expected"
    return (
        f"no {_quoted(wanted[len(lines)] or '...')} where that is expected"
        if len(lines) < len(wanted)
        else ""
    )


def first_unexpected(lines: Sequence[str], wanted: Sequence[str | None], rules: Correctness) -> str:
    """As `first_difference`, but a wanted line may come again, as when a debugging print has its words."""
    rest = iter(lines)
    has_all = all(any(own is None or _is_same(line, own, rules) for line in rest) for own in wanted)
    has_no_other = len(lines) > len(wanted) and set(lines) <= set(wanted)
    return "" if has_all and has_no_other else first_difference(lines, wanted, rules)


def first_missing(lines: Sequence[str], wanted: Sequence[str | None], rules: Correctness) -> str:
    """The first wanted line that is not among the lines, in order. Further lines do no harm."""
    rest = iter(lines)
    missing = (
        own for own in wanted if own and not any(_ends_with(line, own, rules) for line in rest)
    )
    return next((f"no line {_quoted(own)} where that is expected" for own in missing), "")
