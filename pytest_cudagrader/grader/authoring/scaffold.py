"""Creates courses from the stock assignments, and assignments from the template."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from pytest_cudagrader.grader.authoring.documents import (
    GITIGNORE,
    JUNK_FILES,
    new_folder,
    read_document,
    with_only,
    write_document,
)
from pytest_cudagrader.grader.course.assignment import find_name
from pytest_cudagrader.grader.course.config import ASSIGNMENT_NAME
from pytest_cudagrader.grader.course.config_file import FILE_NAME, read_config
from pytest_cudagrader.grader.course.seeds import SEED_FILE
from pytest_cudagrader.system.errors import UsageError
from pytest_cudagrader.system.resources import PACKAGE, STOCK, TEMPLATE

PARTS = ("assignments", "reference")


def stock_course() -> Path:
    """The stock course's folder: inside the installed package, or beside it in a clone."""
    for root in (STOCK, PACKAGE.parent):
        if (root / FILE_NAME).is_file() and (root / "reference").is_dir():
            return root
    raise UsageError("this copy of the grader is for students, and has no stock assignments")


def start_course(target: Path, wanted: Sequence[str] | None) -> list[str]:
    """Create a course with the `wanted` stock assignments (None for all). Returns their names."""
    stock = stock_course()
    config = read_config(stock)
    names = list(
        config.assignments
        if wanted is None
        else dict.fromkeys(find_name(config, n) for n in wanted)
    )
    with new_folder(target) as draft:
        write_document(draft, with_only(stock, names))
        for part in PARTS:
            (draft / part).mkdir()
            for name in names:
                shutil.copytree(stock / part / name, draft / part / name, ignore=JUNK_FILES)
        (draft / ".gitignore").write_text(f"{GITIGNORE}/{SEED_FILE}\n")
    return names


def add_assignment(root: Path, name: str, language: str = "python") -> None:
    if not re.fullmatch(ASSIGNMENT_NAME, name, re.ASCII):
        raise UsageError(f"{name!r} cannot name an assignment; use letters, digits, _ and -")
    taken = name.casefold() in map(str.casefold, read_config(root).assignments)
    if taken or any((root / part / name).exists() for part in PARTS):
        raise UsageError(f"the course has an assignment {name} already")
    for part in PARTS:
        for source in (TEMPLATE / "common" / part, TEMPLATE / language / part):
            shutil.copytree(source, root / part / name, ignore=JUNK_FILES, dirs_exist_ok=True)
    handout = root / "assignments" / name / "README.md"
    handout.write_text(handout.read_text().replace("NAME", name))
    tables = (TEMPLATE / language / "files.toml", TEMPLATE / "common/rubric.toml")
    rubric = "\n".join(path.read_text() for path in tables).replace("NAME", name)
    write_document(root, f"{read_document(root).as_string().rstrip()}\n\n{rubric}")
