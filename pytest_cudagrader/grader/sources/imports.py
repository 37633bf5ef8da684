"""Finds the modules that a student imports from elsewhere in their own repository."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from pathlib import PurePosixPath

IMPORT = re.compile(r"(?m)^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*|[\w., \t]*)")
QUOTED_FOLDER = re.compile(r"""["'][./]*(\w[\w./-]*)["']""")
# Modules never taken from a student's repository: the course's solutions, and what grading uses.
EXCLUDED = {"reference", "numpy", "numba", "pytest_cudagrader", *sys.stdlib_module_names}
MOST_MODULES = 200
# Gives the repository's file at a path, or None.
Reader = Callable[[str], bytes | None]


def _imported(name: str, text: str) -> Iterator[tuple[str, ...]]:
    """The parts of each dotted name that a source may import."""
    for source, names in IMPORT.findall(text):
        level = len(source) - len(source.lstrip("."))
        start = PurePosixPath(name).parts[:-level] if level else ()
        for own in re.findall(r"(?:^|[,(])\s*([\w.]*)", names):
            yield *start, *filter(None, f"{source}.{own}".split("."))


def imports_module(code: str, path: str, by_name: bool = False) -> bool:
    """Whether Python code imports the file at `path`. With `by_name`, only `from it import` counts."""
    *folders, module = PurePosixPath(path).with_suffix("").parts
    for source, names in IMPORT.findall(code):
        parts = source.split(".")
        if module in parts:
            return True
        names_modules = not source.strip(".") or parts[-1] in folders
        if names_modules and not by_name and module in re.findall(r"\w+", names):
            return True
    return False


def refers_to(code: str, path: str) -> bool:
    """Whether code imports a file, includes it, or has its name as a string, as numba's `link` has."""
    name = re.escape(PurePosixPath(path).name)
    is_imported = path.endswith(".py") and imports_module(code, path)
    return is_imported or bool(re.search(rf"""["'/<]{name}["'>]""", code))


def _added_to_path(text: str) -> list[str]:
    """The folders that a source may add to sys.path, each relative to an unknown parent folder."""
    names = QUOTED_FOLDER.findall(text) if "sys.path" in text else []
    return [*names, *map("/".join, pairwise(names))][:50]


def _files_of(module: tuple[str, ...]) -> Iterator[str]:
    for length in range(1, len(module) + 1):
        stem = "/".join(module[:length])
        yield from (f"{stem}.py", f"{stem}/__init__.py")


def imported_modules(
    files: Mapping[str, bytes], home: str, assignment: str, read: Reader
) -> dict[str, bytes]:
    """The further modules that `files` import, at the paths by which they are imported.

    `home` is their folder in the repository. They may also import one another as if it were
    assignments/NAME, wherever it is.
    """
    own = f"assignments/{assignment}/"
    present = {
        part.removesuffix(".py")
        for name in files
        for part in (name.split("/")[0], name.split("/")[-1])
    }
    pending = [(name, data) for name, data in files.items() if name.endswith(".py")]
    above = list(PurePosixPath(home).parents) if home else []
    folders, found = list(above), dict[str, bytes]()

    def fetch(path: str) -> bytes | None:
        if path.startswith(own):
            return files.get(path.removeprefix(own))
        places = (f / path for f in folders if not {"reference", ".."} & set((f / path).parts))
        return next((data for place in places if (data := read(str(place))) is not None), None)

    while pending and len(found) < MOST_MODULES:
        name, source = pending.pop()
        text = source.decode(errors="replace")
        folders += [parent / added for added in _added_to_path(text) for parent in above]
        wanted = (
            m for m in _imported(name, text) if m and m[0] not in EXCLUDED and m[0] not in present
        )
        for path in dict.fromkeys(path for module in wanted for path in _files_of(module)):
            if path not in found and (data := fetch(path)) is not None:
                pending.append((path, found.setdefault(path, data)))
    return found
