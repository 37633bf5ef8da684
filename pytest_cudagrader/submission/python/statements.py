"""Splits a script or a notebook into top-level statements, and finds those that a function needs.

That over-approximates. A needed statement that it misses just gets the smaller time limit of an
unused statement.
"""

import __future__

import ast
import copy
import dis
import linecache
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import CodeType

from pytest_cudagrader.records.places import Location
from pytest_cudagrader.submission.python.blame import acts_for_student
from pytest_cudagrader.system.notebooks import cells_in, without_magics

DEFINED = re.compile(r"(?m)^(?:(?:def|class) +(\w+)|(\w+) *=)")
IMPORTS = ast.Import | ast.ImportFrom
FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def _names(code: CodeType, *operations: str, nested: bool = True) -> set[str]:
    found = {i.argval for i in dis.get_instructions(code) if i.opname in operations}
    inner = (c for c in code.co_consts if nested and isinstance(c, CodeType))
    return found.union(*(_names(own, *operations) for own in inner))


def _changed_in_place(node: ast.AST) -> Iterator[str]:
    """The names that start `name[...] = ` or `name.attribute = `, or a statement `name.method()`."""
    for part in ast.walk(node):
        target: ast.AST | None = None
        if isinstance(part, ast.Subscript | ast.Attribute) and isinstance(part.ctx, ast.Store):
            target = part
        elif isinstance(part, ast.Expr) and isinstance(part.value, ast.Call):
            target = part.value.func if isinstance(part.value.func, ast.Attribute) else None
        while isinstance(target, ast.Subscript | ast.Attribute):
            target = target.value
        if isinstance(target, ast.Name):
            yield target.id


@dataclass(frozen=True, eq=False)
class Statement:
    """One top-level statement."""

    node: ast.stmt
    code: CodeType

    @property
    def where(self) -> Location:
        return Location(self.code.co_filename, self.node.lineno)

    @cached_property
    def binds(self) -> set[str]:
        return _names(self.code, "STORE_NAME", "STORE_GLOBAL", nested=False)

    @property
    def provides(self) -> set[str]:
        """The names that are missing if it fails: those that it binds, and imported submodules."""
        if not isinstance(self.node, IMPORTS):
            return self.binds
        imported = (alias.name for alias in self.node.names if not alias.asname)
        return self.binds.union(*(name.split(".") for name in imported))

    @cached_property
    def reads(self) -> set[str]:
        return _names(self.code, "LOAD_NAME", "LOAD_GLOBAL")

    @cached_property
    def changes(self) -> set[str]:
        """The globals that it changes without binding them, or would if it were called."""
        return _names(self.code, "STORE_GLOBAL") | (set(_changed_in_place(self.node)) & self.reads)

    @property
    def is_definition(self) -> bool:
        """Whether it is an import or a definition, or an `if` or `try` whose body has only those."""
        is_choice = isinstance(self.node, ast.If | ast.Try)
        parts = getattr(self.node, "body", []) if is_choice else [self.node]
        return all(isinstance(part, IMPORTS | FUNCTIONS) for part in parts)


def names_needed(
    statements: Sequence[Statement], roots: set[str]
) -> tuple[set[str], set[Statement]]:
    """The names that the `roots` depend on, and the statements that define or change them."""
    modules = {name for s in statements if isinstance(s.node, IMPORTS) for name in s.binds}
    effects = {s.node.name: s.changes for s in statements if isinstance(s.node, FUNCTIONS)}

    def writes(statement: Statement) -> set[str]:
        if isinstance(statement.node, FUNCTIONS):
            return statement.binds
        called = (effects.get(name, set()) for name in statement.reads)
        return statement.binds | (statement.changes.union(*called) - modules)

    written = {statement: writes(statement) for statement in statements}
    names, needed = set(roots), set[Statement]()
    while more := [s for s in statements if s not in needed and written[s] & names]:
        needed.update(more)
        names.update(*(statement.reads for statement in more))
    return names, needed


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
