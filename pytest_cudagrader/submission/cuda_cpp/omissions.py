"""Leaves the code that does not build out of a copy of the sources, so that the rest can be graded.

A function's body is replaced by a statement that stops the program with the build's error. A
declaration is removed, and the functions that use it then fail to compile too. So no
code ever runs past a part that is missing. Every line keeps its number.
"""

import re
import shutil
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.submission.cuda_cpp.compile_errors import BuildError
from pytest_cudagrader.submission.cuda_cpp.outline import (
    Declaration,
    Outline,
    blanked_but_directives,
)
from pytest_cudagrader.submission.cuda_cpp.sources import Sources, text_of

# These are defined in native/include/cudagrader_omitted.h and cudagrader.h.
STOP, EXPECT, ABSENT = "CUDAGRADER_OMITTED", "CUDAGRADER_EXPECT_AS", "CUDAGRADER_ABSENT_AS"
UNDECLARED = re.compile(
    r"is undefined|has no member|not declared|not been declared|does not name a|is not a (templ|type)"
    r"|must be a (class or )?namespace|incomplete type|no instance of|too (few|many) arguments"
)


@dataclass(frozen=True)
class Omission:
    """Code that was omitted because of `finding`. `defines` says whether it defined a name.

    `hides_any_name` is true if we cannot tell which names it defined, as with a missing header.
    """

    finding: Finding
    defines: Callable[[str], object] = lambda name: False
    hides_any_name: bool = False


class Omissions:
    """`sources` are the original ones until something is left out, and then the copy."""

    def __init__(self, sources: Sources, scratch: Path) -> None:
        self.sources, self._copy = sources, scratch / "sources"
        self.made: list[Omission] = []

    def _write(self, file: Path, text: str) -> None:
        """`file` is in the original folder or in the copy, but only the copy is changed."""
        if self.sources.folder != self._copy:
            shutil.copytree(
                self.sources.folder,
                self._copy,
                ignore=shutil.ignore_patterns(self._copy.parent.name),
                copy_function=shutil.copyfile,
            )
            self.sources = self.sources.moved_to(self._copy)
        Path(self.sources.present(str(file))).write_bytes(text.encode("latin-1"))

    def cause_of_missing(self, name: str) -> Finding | None:
        """The error because of which this name's definition was left out, if one was."""
        return next((own.finding for own in self.made if own.defines(name)), None)

    def root_cause(self, error: BuildError) -> Finding:
        """The error itself, or the earlier one that caused a name it needs to be omitted."""
        if not UNDECLARED.search(error.text):
            return error.finding
        names = re.findall(r"""(\w+)["']""", error.text)
        named = filter(None, map(self.cause_of_missing, names))
        unread = (own.finding for own in self.made if own.hides_any_name)
        return next(named, None) or next(unread, error.finding)

    def note_file(self, file: Path, finding: Finding, hides_any_name: bool = False) -> None:
        """Records that none of a file's functions will be in the program."""
        outline = Outline(text_of(Path(self.sources.present(str(file)))))
        self.made.append(Omission(finding, outline.definition_of, hides_any_name))

    def omit_file(self, file: Path, finding: Finding) -> None:
        self.note_file(file, finding, hides_any_name=True)
        self._write(file, "")

    def _without_body(self, text: str, function: Declaration, finding: Finding) -> str:
        inner = blanked_but_directives(text[function.body + 1 : function.stop - 1])
        self.made.append(Omission(finding))
        statement = f"{STOP}({len(self.made) - 1})"
        return text[: function.body + 1] + statement + inner + text[function.stop - 1 :]

    def _without(self, text: str, own: Declaration, code: str, finding: Finding) -> str:
        names = {own.name} if own.name else set(re.findall(r"\w+", code))
        self.made.append(Omission(finding, names.__contains__))
        rest = blanked_but_directives(text[own.start : own.stop])
        return text[: own.start] + rest + text[own.stop :]

    def _omit(self, error: BuildError, file: Path, may_remove: bool) -> str:
        """Leaves out what is at an error's line. Returns "body" or "declaration", or else ""."""
        text, line, finding = text_of(file), error.where.line, self.root_cause(error)
        is_students, lines = self.sources.is_students(str(file)), text.split("\n")
        if is_students and re.match(r"\W*#\s*include\b", "".join(lines[line - 1 : line])):
            lines[line - 1] = re.sub(r'#\s*include\s*("[^"]*"|<[^>]*>|\w*)', "", lines[line - 1])
            self.made.append(Omission(finding, hides_any_name=True))
            self._write(file, "\n".join(lines))
            return "declaration"
        outline, before, kind = Outline(text), text, "body"
        for own in reversed(outline.on_line(line)):
            code, body = outline.code[own.start : own.stop], outline.code[own.body + 1 : own.stop]
            begins = outline.line_at(own.stop - len(body.lstrip()))
            if own.name and STOP not in body and line >= begins and not error.whole:
                text = self._without_body(text, own, finding)
            elif may_remove and code.startswith(EXPECT):
                text = text[: own.start] + ABSENT + text[own.start + len(EXPECT) :]
                kind = "declaration"
            elif may_remove and (is_students or code.startswith(("CUDAGRADER_EXPECT", ABSENT))):
                text, kind = self._without(text, own, code, finding), "declaration"
        if text == before:
            return ""
        self._write(file, text)
        return kind

    def omit(self, errors: Sequence[BuildError], kept: Collection[Path] = ()) -> bool:
        """Leaves out the code at one file's errors, and says whether it could for the first.

        The `kept` files are not changed. After a syntax error, or one outside a function's body,
        the compiler's further errors may be spurious. Those wait for the next attempt.
        """
        has_omitted = False
        for error in errors:
            file = Path(self.sources.present(error.where.file))
            is_editable = file not in {Path(self.sources.present(str(path))) for path in kept}
            if not (is_editable and error.where.line and file.is_relative_to(self.sources.folder)):
                break
            if has_omitted and self._is_left_out(file, error.where.line):
                kind = "body"
            else:
                kind = self._omit(error, file, may_remove=not has_omitted)
            has_omitted |= bool(kind)
            if kind != "body" or error.text.startswith("expected"):
                break
        return has_omitted

    @staticmethod
    def _is_left_out(file: Path, line: int) -> bool:
        outline = Outline(text_of(file))
        found = outline.on_line(line)
        return bool(found) and all(STOP in outline.code[own.start : own.stop] for own in found)
