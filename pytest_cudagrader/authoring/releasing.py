"""Writes the repository that students get. It grades by itself, and holds nothing secret."""

import base64
import hashlib
import shutil
import zipfile
from importlib import metadata
from pathlib import Path

from pytest_cudagrader.authoring.documents import (
    GITIGNORE,
    LITTER,
    new_folder,
    with_only,
    write_text,
)
from pytest_cudagrader.authoring.scaffolding import PACKAGE
from pytest_cudagrader.backends import COMPILER, NOT_INSTALLED, installed_version
from pytest_cudagrader.course.assignment import HIDDEN_FILE, Assignment
from pytest_cudagrader.errors import UsageError

# The stock course and the template hold solutions.
WITHHELD = {"stock", "template", "__pycache__"}
WHEEL = "Wheel-Version: 1.0\nGenerator: cudagrader\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
README = """# {heading}

The task is in [assignments/{name}/README.md](assignments/{name}/README.md). Write your solution in
`assignments/{name}/{file}`.

With Python 3.11 or newer, set up once, in this folder:

    python3 -m venv .venv
    source .venv/bin/activate    # on Windows: .venv\\Scripts\\activate
    pip install -r requirements.txt

Then grade your work as often as you like. You need no GPU.

    pytest --assignment {name}
"""


def _write_wheel(folder: Path) -> Path:
    """Pack the grader that is running, so that students get the very same code."""
    installed = metadata.distribution("pytest-cudagrader")
    stem = f"pytest_cudagrader-{installed.version}"
    files = {
        path.relative_to(PACKAGE.parent).as_posix(): path.read_bytes()
        for path in sorted(PACKAGE.rglob("*"))
        if path.suffix in (".py", ".typed") and WITHHELD.isdisjoint(path.relative_to(PACKAGE).parts)
    }
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        files[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{stem}.dist-info/WHEEL"] = WHEEL.encode()
    record = f"{stem}.dist-info/RECORD"
    digests = {
        n: base64.urlsafe_b64encode(hashlib.sha256(d).digest()).rstrip(b"=")
        for n, d in files.items()
    }
    rows = [f"{name},sha256={digests[name].decode()},{len(data)}\n" for name, data in files.items()]
    files[record] = "".join([*rows, f"{record},,\n"]).encode()
    folder.mkdir()
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        for name, data in files.items():
            wheel.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
        return Path(str(wheel.filename))


def _requirements(assignment: Assignment, draft: Path) -> str:
    """The grader is not on PyPI, so its bare name could fetch anybody's code."""
    url, pins = (
        assignment.course.grader_url,
        {str(k): v for k, v in assignment.course.compiler.items()},
    )
    lines = [
        f"pytest-cudagrader @ {url}" if url else f"./wheels/{_write_wheel(draft / 'wheels').name}"
    ]
    for package in COMPILER:
        if (version := pins.get(package) or installed_version(package)) != NOT_INSTALLED:
            lines.append(
                f"{package}=={version}" + "; sys_platform != 'darwin'" * (package != "numba")
            )
    return "\n".join(lines) + "\n"


def _refuse_secrets(assignment: Assignment) -> None:
    reference = (
        p
        for p in assignment.reference.rglob("*.py")
        if p.name in (assignment.config.file, HIDDEN_FILE)
    )
    secrets = {b"".join(path.read_bytes().split()): path for path in reference}
    for path in assignment.folder.rglob("*"):
        if path.is_symlink():
            raise UsageError(f"{path} is a link, which could lead to a secret; copy the file in")
        if path.is_file() and (twin := secrets.get(b"".join(path.read_bytes().split()))):
            raise UsageError(f"{path} is a copy of {twin}; students must not get it")


def write_release(assignment: Assignment, target: Path) -> None:
    _refuse_secrets(assignment)
    name, config = assignment.name, assignment.config
    with new_folder(target) as draft:
        shutil.copytree(assignment.folder, draft / "assignments" / name, ignore=LITTER)
        write_text(draft, with_only(assignment.root, [name]))
        heading = f"{name}: {config.title}" if config.title else name
        for file, text in {
            "requirements.txt": _requirements(assignment, draft),
            "README.md": README.format(heading=heading, name=name, file=config.file),
            "pytest.ini": "[pytest]\n",
            ".gitignore": GITIGNORE,
        }.items():
            (draft / file).write_text(text, encoding="utf-8")
