"""Which files an assignment is made of: the student's, and those that the course provides."""

import contextlib
import glob
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from pytest_cudagrader.grader.course.config import AssignmentConfig, FilesConfig
from pytest_cudagrader.system import limits
from pytest_cudagrader.system.errors import UsageError
from pytest_cudagrader.system.front_ends import is_compiled

CASES_FILE, HIDDEN_FILE = "cases.py", "hidden.py"
# For an assignment with commands: the hidden ones and the folder of their files, under reference/,
# and what the model solution did, which a release has in place of the model.
HIDDEN_COMMANDS, HIDDEN_FOLDER, MODEL_RESULTS = "hidden.toml", "hidden", "model_results.json"
BESIDE_THE_MODEL = HIDDEN_COMMANDS, HIDDEN_FOLDER, "honest", "mistakes"
# How programs, object files and libraries start, and what build tools leave behind.
BUILT_STARTS = b"\x7fELF", b"!<arch>\n"
BUILT_SUFFIXES = ".d", ".gch", ".ptx", ".cubin", ".fatbin"
BUILD_FOLDER_MARKS = "CMakeCache.txt", "pyvenv.cfg"
MOST_FILES, MOST_BYTES = 500, 64 * limits.MIB


@dataclass(frozen=True)
class Layout:
    """The `file` that a student writes, and the course's files that are copied over their work.

    Tasks are looked up in the `adapter`, which is among the `provided`, or else in `file`.
    `foreign` names the files that the course provides for its other language. The two folders and
    `packages` are used to tell the course's failures from a student's.

    `others` are the further files that a student may hand in, each with the starter's version, which
    stands in for one that they leave out, or None. With `has_commands`, the course's own `build`
    and commands are run, and there is no adapter.
    """

    file: str
    adapter: str | None = None
    provided: Mapping[str, bytes] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    foreign: tuple[str, ...] = ()
    starter_folder: Path | None = None
    model_folder: Path | None = None
    packages: tuple[str, ...] = ()
    others: Mapping[str, bytes | None] = field(default_factory=dict)
    has_commands: bool = False
    build: str = ""

    @property
    def students_files(self) -> list[str]:
        return [self.file, *self.others]

    @property
    def has_cpp(self) -> bool:
        """Whether grading needs nvcc. Python may hold C++ for numba to link, which does not."""
        built = (*self.provided, *self.others) if self.build else ()
        return not self.file.endswith(".py") or any(map(is_compiled, built))

    @property
    def defaults(self) -> dict[str, bytes]:
        return {name: data for name, data in self.others.items() if data is not None}

    def is_replaced(self, name: str) -> bool:
        """Whether a file of the course takes this one's place, on any file system."""
        own = PurePosixPath(name.casefold())
        theirs = (PurePosixPath(other.casefold()) for other in (*self.provided, *self.foreign))
        return any(own.is_relative_to(other) or other.is_relative_to(own) for other in theirs)


def _matches(folder: Path, pattern: str) -> Iterator[Path]:
    """The files that a pattern names. A folder stands for all that it holds.

    A name that starts with a dot must be spelt out, since such files are often private.
    """
    spelt_out = pattern.split("/")
    for path in folder.glob(pattern):
        for file in filter(Path.is_file, path.rglob("*") if path.is_dir() else [path]):
            parts = file.relative_to(folder).parts
            if not any(
                part.startswith((".", "__pycache__")) and part not in spelt_out for part in parts
            ):
                yield file


def is_generated(has_file: Callable[[str], bool]) -> bool:
    """Whether a folder is a virtual environment, or one that CMake builds in, away from the source."""
    return has_file("pyvenv.cfg") or (has_file("CMakeCache.txt") and not has_file("CMakeLists.txt"))


def is_generated_folder(folder: Path) -> bool:
    return is_generated(lambda name: os.path.exists(folder / name))


def is_built(path: Path, folder: Path) -> bool:
    """Whether a build left this file. It may hold a solution, and must not stand in for the student's."""
    homes = (home for home in path.parents if home.is_relative_to(folder) and home != folder)
    if any(map(is_generated_folder, homes)):
        return True
    if (
        path.suffix in BUILT_SUFFIXES
        or path.name in BUILD_FOLDER_MARKS
        or "CMakeFiles" in path.parts
    ):
        return True
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(8).startswith(BUILT_STARTS)
    return False


def _names_built_files(pattern: str, name: str) -> bool:
    """Whether a pattern asks for a file by its name or its suffix, as `lib/*.a` does and `*` does not."""
    suffix = PurePosixPath(name).suffix
    return pattern == glob.escape(name) or bool(suffix and pattern.endswith(suffix))


def _read(path: Path, folder: Path, is_imported: bool = True) -> bytes:
    if not path.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"{path} is a link, which could lead to a secret; copy the file in")
    try:
        data = path.read_bytes()
        if path.suffix == ".py" and is_imported:
            compile(data, path, "exec", dont_inherit=True)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or 1
        raise UsageError(f"{path}:{line}: {getattr(error, 'msg', error)}") from None
    return data


def _read_layout(config: FilesConfig, folder: Path, key: str, students: list[str]) -> Layout:
    """Gather the provided files. Patterns never match the `students` files, or cases.py."""
    if config.file in (CASES_FILE, HIDDEN_FILE):
        raise UsageError(
            f"{key}.file: {config.file} is the name of the course's file of cases; choose another"
        )
    paths = dict[str, Path]()
    if config.has_commands and "provided" not in config.model_fields_set:
        every = (path for path in _matches(folder, "*") if not is_built(path, folder))
        paths = {path.relative_to(folder).as_posix(): path for path in every}
        paths = {
            name: path for name, path in paths.items() if name not in (*students, MODEL_RESULTS)
        }
    wanted = [("provided", pattern) for pattern in config.provided]
    for name, pattern in [*wanted, ("adapter", config.adapter)] if config.adapter else wanted:
        try:
            found = {p.relative_to(folder).as_posix(): p for p in _matches(folder, pattern)}
        except ValueError as error:
            raise UsageError(f"{key}.{name}: {error}") from None
        for excluded in (*students, CASES_FILE, MODEL_RESULTS):
            found.pop(excluded, None)
        if config.has_commands:
            built = {n for n, path in found.items() if is_built(path, folder)}
            found = {
                n: p for n, p in found.items() if n not in built or _names_built_files(pattern, n)
            }
        if not found:
            raise UsageError(
                f"{key}.{name}: {pattern} names no file in {folder}, other than the student's "
                "and the cases"
            )
        paths |= found
    if len(paths) > MOST_FILES or sum(p.stat().st_size for p in paths.values()) > MOST_BYTES:
        raise UsageError(f"{key}.provided: more than {MOST_FILES} files or {MOST_BYTES >> 20} MiB")
    provided = {name: _read(paths[name], folder, not config.has_commands) for name in sorted(paths)}
    starters = {name: folder / name for name in config.files[1:]}
    others = {n: _read(p, folder, False) if p.is_file() else None for n, p in starters.items()}
    return Layout(
        config.file,
        config.adapter,
        provided,
        tuple(config.flags),
        starter_folder=folder,
        others=others,
    )


def read_layouts(config: AssignmentConfig, folder: Path) -> tuple[Layout, ...]:
    """A layout for each language that the assignment may be done in."""
    key = f"grader.toml: assignments.{folder.name}"
    if not config.cpp:
        only = _read_layout(config, folder, key, config.files)
        return (replace(only, has_commands=config.has_commands, build=config.build or ""),)
    students = [*config.files, *config.cpp.files]
    first = _read_layout(config, folder, key, students)
    second = _read_layout(config.cpp, folder, f"{key}.cpp", students)
    return (
        replace(first, foreign=tuple(second.provided)),
        replace(second, foreign=tuple(first.provided)),
    )


def hidden_files(layout: Layout) -> dict[str, bytes]:
    """The files that hidden commands get beside the provided ones, or in their place."""
    if not (layout.has_commands and layout.model_folder):
        return {}
    folder = layout.model_folder / HIDDEN_FOLDER
    paths = sorted(_matches(folder, "*"))
    return {path.relative_to(folder).as_posix(): _read(path, folder, False) for path in paths}
