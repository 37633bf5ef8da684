"""Splits a script, or each cell of a notebook's script, into its top-level statements."""

import __future__

import ast
import copy
import linecache
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_cudagrader.submission.python.blame import acts_for_student
from pytest_cudagrader.submission.python.statement_dependencies import IMPORTS, Statement
from pytest_cudagrader.system.notebooks import cells_in, without_magics

DEFINED = re.compile(r"(?m)^(?:(?:def|class) +(\w+)|(\w+) *=)")


@dataclass(frozen=True)
class BrokenCell:
    """A cell that is not valid Python, and the names that it seems to define."""

    error: Exception
    binds: set[str]


def names_defined_in(text: str) -> set[str]:
    """The top-level names that code seems to define, even if it is not valid Python."""
    return set(map("".join, DEFINED.findall(text)))


def _split_imports(node: ast.stmt) -> Iterator[ast.stmt]:
    """Split `import a, b` into one statement for each name, so that each can fail alone."""
    if not isinstance(node, IMPORTS):
        yield node
        return
    for alias in node.names:
        (single := copy.copy(node)).names = [alias]
        yield single


@acts_for_student
def _parse(text: str, file: str, flags: int) -> tuple[list[Statement], int]:
    """The statements, and the compiler flags after any `from __future__` imports."""
    statements, tree = [], ast.parse(text, file)
    for node in (single for own in tree.body for single in _split_imports(own)):
        code = compile(ast.Module([node], []), file, "exec", flags, dont_inherit=True)
        flags |= code.co_flags & __future__.annotations.compiler_flag
        statements.append(Statement(node, code))
    return statements, flags


@acts_for_student
def statements_of(text: str, path: str) -> list[Statement | BrokenCell]:
    """Split a source. A syntax error raises in a script, but in a notebook gives a `BrokenCell`."""
    if not (cells := cells_in(text)):
        return [*_parse(without_magics(text), path, 0)[0]]
    found, flags = list[Statement | BrokenCell](), 0
    for name, cell in cells.items():
        file = os.path.join(os.path.dirname(path), name)
        # With no modification time, the entry is never checked against the disk.
        linecache.cache[file] = len(cell), None, cell.splitlines(keepends=True), file
        try:
            statements, flags = _parse(cell, file, flags)
            found += statements
        except (SyntaxError, ValueError) as error:
            found.append(BrokenCell(error, names_defined_in(cell)))
    return found
