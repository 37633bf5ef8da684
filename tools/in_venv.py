"""Runs a command in one of the project's virtual environments, creating or updating that first.

    python3 tools/in_venv.py pytest --assignment A3
    python3 tools/in_venv.py --group docs mkdocs serve

The default environment is .venv, which has the project and its `dev` extra. With --group, it is
build/venv-NAME, which has only that entry of [dependency-groups] in pyproject.toml.
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = "Scripts" if os.name == "nt" else "bin"


def read_toml(name):
    import tomllib  # Not at the top, so that an older Python gets a message and no traceback.

    return tomllib.loads((ROOT / name).read_text("utf-8-sig"))


def install(home, requirements, pins):
    """Does nothing if the environment was last installed from the same requirements."""
    import venv

    stamp, project = home / "installed", (ROOT / "pyproject.toml").read_bytes()
    wanted = hashlib.sha256(project + f"{pins}{requirements}{ROOT}".encode()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {home} ...", file=sys.stderr)
    if Path(sys.prefix).resolve() != home.resolve():  # An environment cannot recreate itself.
        venv.create(home, with_pip=True)
    constraints = home / "constraints.txt"
    constraints.write_text("".join(f"{name}=={version}\n" for name, version in pins.items()))
    pip = [home / PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--no-compile"]
    if subprocess.run([*pip, "--constraint", constraints, *requirements], cwd=ROOT).returncode:
        sys.exit("The installation failed; pip's reason is above.")
    stamp.write_text(wanted)


def project_environment():
    try:
        course = read_toml("grader.toml")
    except ValueError:  # Grading says what is wrong with the file.
        course = {}
    home, packages = ROOT / ".venv", course.get("packages", [])
    install(home, ["--editable", ".[dev]", "--", *packages], course.get("compiler", {}))
    return home


def group_environment(name):
    groups = read_toml("pyproject.toml")["dependency-groups"]
    if name not in groups:
        sys.exit(f"There is no group {name}; choose from {', '.join(groups)}.")
    home = ROOT / "build" / f"venv-{name}"
    install(home, groups[name], {})
    return home


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("pytest-cudagrader needs Python 3.11 or newer.")
    has_group = sys.argv[1:2] == ["--group"]
    if not (command := sys.argv[3 if has_group else 1 :]):
        sys.exit(__doc__)
    home = group_environment(sys.argv[2]) if has_group else project_environment()
    # Without cached bytecode, each of the grader's processes would compile every module again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.exit(subprocess.run([home / PROGRAMS / command[0], *command[1:]]).returncode)
