"""The package's own source text, for tests that check it without running it."""

import ast
from functools import cache

from pytest_cudagrader.system.resources import PACKAGE, SOLUTIONS

SOURCES = {
    path.relative_to(PACKAGE): path.read_text("utf-8")
    for path in PACKAGE.rglob("*.py")
    if not any(map(path.is_relative_to, SOLUTIONS))
}


@cache
def syntax_trees():
    return {path.as_posix(): ast.parse(text) for path, text in SOURCES.items()}
