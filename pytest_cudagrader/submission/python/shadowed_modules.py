"""Lets a submission's file have the name of a standard module, or of one that is loaded already.

Python has one table of modules, in which a student's `random.py` and the standard one cannot both
be `random`. So such a file is imported as `_submission.random`, and libraries never see it. When
the submission's or the course's code imports the name, it gets the module whose attributes it uses.
"""

import ast
import builtins
import contextlib
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_cudagrader.submission.python.blame import acts_for_student
from pytest_cudagrader.submission.python.patches import wraps
from pytest_cudagrader.submission.python.statements import names_defined_in

PACKAGE = "_submission"


def _names_taken_from(module: str, fromlist: Sequence[str], nodes: Sequence[ast.AST]) -> set[str]:
    """The attributes that a file, given as AST `nodes`, may use from a module that it imports."""
    if fromlist and "*" not in fromlist:
        return set(fromlist)
    parts = [part for node in nodes for part in ast.walk(node)]
    attributes = [part for part in parts if isinstance(part, ast.Attribute)]
    if fromlist:
        return {p.id for p in parts if isinstance(p, ast.Name)} | {p.attr for p in attributes}
    aliases = {p.asname or p.name for p in parts if isinstance(p, ast.alias) and p.name == module}
    return {p.attr for p in attributes if isinstance(p.value, ast.Name) and p.value.id in aliases}


def _names_in(path: Path) -> set[str]:
    """The names that a module or a package seems to define. It is not run."""
    if path.is_file():
        return names_defined_in(path.read_text(errors="replace"))
    inside = {part.stem for part in path.glob("*")}
    return inside | (_names_in(path / "__init__.py") if "__init__" in inside else set())


class ShadowedModules:
    """The modules in the submission's `folders` whose names are taken by other modules."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = list(map(str, folders))
        found = (path for folder in reversed(folders) for path in sorted(folder.glob("*")))
        self._paths = {
            path.stem: path
            for path in found
            if path.suffix == ".py" or (path.is_dir() and not path.suffix)
            if path.stem in sys.stdlib_module_names or path.stem in sys.modules
        }

    def install(self, home: Path) -> None:
        """Create the package. `home` is searched first, for relative imports of the files in it."""
        package = sys.modules[PACKAGE] = ModuleType(PACKAGE)
        package.__path__ = [str(home), *self._folders]
        if not self._paths:
            return

        @wraps(importlib, "import_module")
        @acts_for_student
        def import_for_caller(original: Any, name: str, package: str | None = None) -> Any:
            if name.partition(".")[0] not in self._paths:
                return original(name, package)
            return sys._getframe(2).f_builtins["__import__"](name, {}, {}, ["*"], 0)

    def name_for(self, name: str) -> str:
        """The name under which one of the submission's own modules is imported."""
        return f"{PACKAGE}.{name}" if name.partition(".")[0] in self._paths else name

    def search_path(self, name: str) -> list[str] | None:
        """Where a library's import of a top-level module looks, if not on all of `sys.path`."""
        return [p for p in sys.path if p not in self._folders] if name in self._paths else None

    def _prefers_submission(
        self, name: str, fromlist: Sequence[str], nodes: Sequence[ast.AST]
    ) -> bool:
        """Whether the submission's module defines as many of the used names as the other does."""
        top, *inner = name.split(".")
        wanted = set(inner[:1]) or _names_taken_from(top, fromlist, nodes)
        own = wanted & _names_in(self._paths[top])
        if own == wanted:
            return True
        with contextlib.suppress(ImportError):
            __import__(name, fromlist=fromlist)
        return len(own) >= sum(hasattr(sys.modules.get(top), attribute) for attribute in wanted)

    def redirect_imports(self, module: ModuleType, nodes: Sequence[ast.AST]) -> None:
        """Give a module its own `__import__` before it runs. `nodes` are its AST."""

        @acts_for_student
        def redirected(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> ModuleType:
            top = name.partition(".")[0]
            path = None if level else self._paths.get(top)
            # A file that imports its own name means the other module.
            is_candidate = path and str(path) != module.__file__
            if not (is_candidate and self._prefers_submission(name, fromlist or (), nodes)):
                return __import__(name, globals, locals, fromlist, level)
            found = __import__(f"{PACKAGE}.{name}", globals, locals, fromlist)
            return found if fromlist else sys.modules[f"{PACKAGE}.{top}"]

        if self._paths:
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": redirected}
