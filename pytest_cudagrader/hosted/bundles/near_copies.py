"""Finds near copies of a course's solutions, hidden cases and seed among other files.

A solution may share much with its starter, and hidden cases with the public ones. Only what they
add is secret.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pytest_cudagrader.grader.authoring.validation import declared_losses, solution_folders
from pytest_cudagrader.grader.course.assignment import Assignment, hidden_file
from pytest_cudagrader.grader.course.config_file import FILE_NAME
from pytest_cudagrader.grader.course.layout import (
    CASES_FILE,
    HIDDEN_FILE,
    HIDDEN_FOLDER,
    hidden_files,
)
from pytest_cudagrader.grader.course.seeds import SEED_FILE, SHORTEST
from pytest_cudagrader.grader.sources.code import PYTHON, language_by_name, without_comments
from pytest_cudagrader.grader.sources.encoding import for_python
from pytest_cudagrader.grader.sources.snapshot import Files, files_in, read_sources, sources_among
from pytest_cudagrader.hosted.bundles.similarity import (
    Shingle,
    shingles,
    shingles_anywhere,
    tokens_missing,
)
from pytest_cudagrader.hosted.bundles.texts import texts_in
from pytest_cudagrader.system.decoding import read_text

# The share of the secret shingles that makes a near copy: of a solution, of one of its functions,
# and of the hidden cases.
SOLUTION_SHARE, FUNCTION_SHARE, CASES_SHARE = 0.65, 0.85, 0.5
# With fewer secret shingles than this, a function or a solution could be matched by chance.
MIN_SHINGLES = 30
# A starter is a near copy if it lacks at most this many, and at most 10%, of a solution's tokens.
MAX_MISSING = 12
# A shorter file, such as one with a single number, could be the same by chance.
MIN_HIDDEN_BYTES = 16
DEVICE_CODE = re.compile(r"__global__|__device__|<<<|cuda\.|@[\w.]*jit|\btl\.")
DEFINES_A_FUNCTION = re.compile(r"\)[\w\s]*\{|\bdef ")
BETWEEN_FUNCTIONS = re.compile(r"(?m)^(?=@|def |class )|(?<=^})")


@dataclass(frozen=True)
class Secret:
    """Shingles from a file under reference/, and the share of them that makes a near copy."""

    path: Path
    shingles: frozenset[Shingle]
    share: float

    def is_in(self, found: set[Shingle]) -> bool:
        return 0 < self.share * len(self.shingles) <= len(self.shingles & found)


def _code(name: str, source: bytes) -> str:
    language = PYTHON if name.endswith(".toml") else language_by_name(name)
    return without_comments(for_python(source), language)


def _solution_files(assignment: Assignment) -> Iterator[tuple[Path, str, str]]:
    """The path, name and code of each reference solution's listed files, and of those that they name."""
    for layout in assignment.layouts:
        adapter = layout.provided.get(layout.adapter or "", b"").decode(errors="replace")
        for folder in solution_folders(assignment, layout):
            paths = files_in(folder)
            codes = {n: _code(n, data) for n, data in read_sources(paths).items()}
            listed = layout.students_files
            words = set(re.findall(r"[\w-]+", "".join(codes.get(n, "") for n in listed) + adapter))
            for name, code in codes.items():
                is_cases = paths[name].name in (CASES_FILE, HIDDEN_FILE)
                is_named = paths[name].stem in words and not is_cases
                is_another_solution = name.endswith(tuple(f"/{own}" for own in listed))
                is_another_solution |= layout.has_commands and name.startswith(f"{HIDDEN_FOLDER}/")
                is_helper = is_named and not is_another_solution and not layout.is_replaced(name)
                if name in listed or is_helper:
                    yield paths[name], name, code


def _later_models(assignment: Assignment) -> Iterator[tuple[Path, Path]]:
    """The model solution and the starter of each assignment that follows this one in grader.toml.

    Earlier ones are left out, since an assignment may provide the solution of an earlier one.
    """
    names = list(assignment.course.assignments)
    for name in names[names.index(assignment.name) + 1 :]:
        config = assignment.course.assignments[name]
        reference, folder = (assignment.root / part / name for part in ("reference", "assignments"))
        yield from ((reference / file, folder / file) for file in config.files)
        for file in config.cpp.files if config.cpp else ():
            yield reference / "cpp" / file, folder / file


def _starters(assignment: Assignment) -> list[str]:
    return [name for layout in assignment.layouts for name in layout.students_files]


def _is_mistake(assignment: Assignment, path: Path) -> bool:
    return "mistakes" in path.relative_to(assignment.reference).parts


def _code_at(path: Path) -> str:
    return _code(path.name, path.read_bytes()) if path.is_file() else ""


def _secrets(assignment: Assignment, public: Files, ignore_names: bool) -> Iterator[Secret]:
    """The secrets of the assignment, and then those of the rest of its course."""

    def shingles_of(*codes: str) -> frozenset[Shingle]:
        return frozenset(shingle for code in codes for shingle in shingles(code, ignore_names))

    def hidden_cases(name: str) -> Secret:
        path = hidden_file(root, name, config := assignment.course.assignments[name])
        public_cases = _code_at(
            root / FILE_NAME if config.has_commands else root / "assignments" / name / CASES_FILE
        )
        added = shingles_of(_code_at(path)) - shingles_of(cases, public_cases)
        sizes = frozenset(s for s in added if any(isinstance(t, str) and t.isdigit() for t in s))
        return Secret(path, sizes or added, CASES_SHARE)

    root, cases = assignment.root, _code(CASES_FILE, public.get(CASES_FILE, b""))
    yield hidden_cases(assignment.name)
    # A solution may check its answer on the host, in the same way as the oracle or the checker.
    oracles = shingles_of(*(part for part in BETWEEN_FUNCTIONS.split(cases) if "cuda." not in part))
    checkers = sources_among(assignment.layout.provided) if assignment.layout.has_commands else {}
    parts = (p for own in checkers.items() for p in BETWEEN_FUNCTIONS.split(_code(*own)))
    checks = shingles_of(*(part for part in parts if not DEVICE_CODE.search(part)))
    for path, _, code in _solution_files(assignment):
        names = {path.name, *(PurePosixPath(layout.file).name for layout in assignment.layouts)}
        given = (_code(n, data) for n, data in public.items() if PurePosixPath(n).name in names)
        known = shingles_of(*given) | oracles | (checks if DEVICE_CODE.search(code) else set())
        is_mistake = _is_mistake(assignment, path)
        if len(added := shingles_of(code) - known) >= MIN_SHINGLES:
            yield Secret(path, added, SOLUTION_SHARE)
        elif added and not ignore_names and is_mistake:
            yield Secret(path, shingles_of(code), 1)
        elif added and not ignore_names:
            yield Secret(path, added, FUNCTION_SHARE)
        for function in [] if is_mistake else BETWEEN_FUNCTIONS.split(code):
            if len(added := shingles_of(function) - known) >= MIN_SHINGLES:
                yield Secret(path, added, FUNCTION_SHARE)
    if not ignore_names:  # Other assignments' short cases may differ from ours only in their names.
        yield from map(hidden_cases, assignment.course.assignments)
    starters = shingles_of(*(_code_at(assignment.folder / name) for name in _starters(assignment)))
    for model, starter in _later_models(assignment):
        added = shingles_of(_code_at(model)) - shingles_of(_code_at(starter)) - starters - oracles
        added -= checks
        if len(added) >= MIN_SHINGLES:
            yield Secret(model, added, SOLUTION_SHARE)


def _solution_in_starter(assignment: Assignment, name: str, source: bytes) -> Path | None:
    """The correct solution that a starter nearly contains, if there is one.

    A starter with a `# loses:` line may differ from a solution by as little as one bug.
    """
    is_declared = bool(declared_losses(for_python(source).decode(errors="replace")))
    found = set(shingles(_code(name, source), ignore_names=not is_declared))
    is_main = any(name == layout.file for layout in assignment.layouts)
    for path, own, code in _solution_files(assignment):
        solution = shingles(code, ignore_names=not is_declared)
        if not solution or own != name or _is_mistake(assignment, path):
            continue
        # A default header of settings and declarations is like the solution's by its nature.
        if not (is_main or (solution[MIN_SHINGLES:] and DEFINES_A_FUNCTION.search(code))):
            continue
        is_nearly_whole = tokens_missing(solution, found) <= min(MAX_MISSING, len(solution) / 10)
        if found.issuperset(solution) if is_declared else is_nearly_whole:
            return path
    return None


def solved_starters(assignment: Assignment, public: Files) -> Mapping[str, Path]:
    """Each starter that is a near copy of a solution, with that solution's path."""
    names = (name for name in _starters(assignment) if name in public)
    found = {name: _solution_in_starter(assignment, name, public[name]) for name in names}
    return {name: path for name, path in found.items() if path}


def _hidden_files_among(assignment: Assignment, files: Files) -> dict[str, Path]:
    """The whole copies of the hidden commands' files, which may be much like public ones.

    A hidden file that is the same as the provided one in whose place it goes is no secret.
    """
    layout = assignment.layout
    hidden = {
        b"".join(data.split()): assignment.reference / HIDDEN_FOLDER / name
        for name, data in hidden_files(layout).items()
        if data.split() != layout.provided.get(name, b"").split() and len(data) >= MIN_HIDDEN_BYTES
    }
    found = {name: hidden.get(b"".join(data.split())) for name, data in files.items() if hidden}
    return {name: path for name, path in found.items() if path}


def near_copies(assignment: Assignment, public: Files, files: Files) -> Mapping[str, Path]:
    """Each of the `files` that holds a near copy of a secret, with that secret's path.

    `public` has the files that students are to get. A file in an archive is named ARCHIVE/FILE.
    """
    texts = [text for name, data in files.items() for text in texts_in(name, data)]
    seed_file = assignment.root / SEED_FILE
    seed = read_text(seed_file).strip() if seed_file.is_file() else ""
    copies = {name: seed_file for name, text in texts if len(seed) >= SHORTEST and seed in text}
    copies |= _hidden_files_among(assignment, files)
    for ignore_names in (False, True):
        secrets = list(_secrets(assignment, public, ignore_names))
        for name, text in texts:
            found = shingles_anywhere(text, ignore_names)
            if secret := next((secret for secret in secrets if secret.is_in(found)), None):
                copies.setdefault(name, secret.path)
    return copies
