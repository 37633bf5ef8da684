"""Which files an assignment is made of: the student's, and those that the course provides."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from pytest_cudagrader.grader.course.config import AssignmentConfig, FilesConfig
from pytest_cudagrader.system import limits
from pytest_cudagrader.system.errors import UsageError

CASES_FILE, HIDDEN_FILE = "cases.py", "hidden.py"
MOST_FILES, MOST_BYTES = 500, 64 * limits.MIB


@dataclass(frozen=True)
class Layout:
    """The `file` that a student writes, and the course's files that are copied over their work.

    Tasks are looked up in the `adapter`, which is among the `provided`, or else in `file`.
    `foreign` names the files that the course provides for its other language. The two folders and
    `packages` are used to tell the course's failures from a student's.
    """

    file: str
    adapter: str | None = None
    provided: Mapping[str, bytes] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    foreign: tuple[str, ...] = ()
    starter_folder: Path | None = None
    model_folder: Path | None = None
    packages: tuple[str, ...] = ()

    def is_replaced(self, name: str) -> bool:
        """Whether a file of the course takes this one's place, on any file system."""
        own = PurePosixPath(name.casefold())
        theirs = (PurePosixPath(other.casefold()) for other in (*self.provided, *self.foreign))
        return any(own.is_relative_to(other) or other.is_relative_to(own) for other in theirs)


def _matches(folder: Path, pattern: str) -> Iterator[Path]:
    """The files that a pattern names. A folder stands for all that it holds."""
    for path in folder.glob(pattern):
        for file in filter(Path.is_file, path.rglob("*") if path.is_dir() else [path]):
            parts = file.relative_to(folder).parts
            if not any(part.startswith((".", "__pycache__")) for part in parts):
                yield file


def _read(path: Path, folder: Path) -> bytes:
    if not path.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"{path} is a link, which could lead to a secret; copy the file in")
    try:
        data = path.read_bytes()
        if path.suffix == ".py":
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
    wanted = [("provided", pattern) for pattern in config.provided]
    for name, pattern in [*wanted, ("adapter", config.adapter)] if config.adapter else wanted:
        try:
            found = {p.relative_to(folder).as_posix(): p for p in _matches(folder, pattern)}
        except ValueError as error:
            raise UsageError(f"{key}.{name}: {error}") from None
        for excluded in (*students, CASES_FILE):
            found.pop(excluded, None)
        if not found:
            raise UsageError(
                f"{key}.{name}: {pattern} names no file in {folder}, other than the student's "
                "and the cases"
            )
        paths |= found
    if len(paths) > MOST_FILES or sum(p.stat().st_size for p in paths.values()) > MOST_BYTES:
        raise UsageError(f"{key}.provided: more than {MOST_FILES} files or {MOST_BYTES >> 20} MiB")
    provided = {name: _read(paths[name], folder) for name in sorted(paths)}
    return Layout(config.file, config.adapter, provided, tuple(config.flags), starter_folder=folder)


def read_layouts(config: AssignmentConfig, folder: Path) -> tuple[Layout, ...]:
    """A layout for each language that the assignment may be done in."""
    key = f"grader.toml: assignments.{folder.name}"
    if not config.cpp:
        return (_read_layout(config, folder, key, [config.file]),)
    students = [config.file, config.cpp.file]
    first = _read_layout(config, folder, key, students)
    second = _read_layout(config.cpp, folder, f"{key}.cpp", students)
    return (
        replace(first, foreign=tuple(second.provided)),
        replace(second, foreign=tuple(first.provided)),
    )
