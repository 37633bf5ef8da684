"""Builds the sdist and the wheel of the checked-out commit into dist/, and checks them.

    python3 tools/in_venv.py --group release python tools/build_release.py [TAG]

TAG, such as v1.2.3, must match the version in pyproject.toml and have a section in CHANGELOG.md.
Only committed files are packaged. Nothing is uploaded.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DIST = ROOT / "dist"


def run(*command: str | Path) -> None:
    if status := subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(f"{' '.join(map(str, command))} failed with status {status}.")


def check_tag(tag: str, version: str, changelog: str) -> None:
    if tag != f"v{version}":
        sys.exit(f"The tag is {tag}, but pyproject.toml has version {version}.")
    if not re.search(rf"(?m)^## {re.escape(version)}( |$)", changelog):
        sys.exit(f"CHANGELOG.md has no section '## {version}'.")


def check_contents(wheel: Path, source: Path, settings: dict) -> None:
    """The wheel must have every file that `settings` includes, though an ignore rule may match it."""
    targets = {name: name for name in settings["packages"]} | settings["force-include"]
    expected = {
        Path(target, path.relative_to(source / name)).as_posix()
        for name, target in targets.items()
        for path in (source / name, *(source / name).rglob("*"))
        if path.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        if missing := expected - set(archive.namelist()):
            sys.exit(f"{wheel.name} lacks {', '.join(sorted(missing))}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tag", nargs="?", metavar="TAG", help="leave it out for a trial build")
    tag = parser.parse_args().tag
    with tempfile.TemporaryDirectory() as folder:
        archive, source = Path(folder, "source.tar"), Path(folder, "source")
        run("git", "archive", "--prefix=source/", f"--output={archive}", "HEAD")
        run("tar", "-xf", archive, "-C", folder)
        project = tomllib.loads((source / "pyproject.toml").read_text("utf-8"))
        if tag is not None:
            changelog = (source / "CHANGELOG.md").read_text("utf-8")
            check_tag(tag, project["project"]["version"], changelog)
        shutil.rmtree(DIST, ignore_errors=True)
        # This builds the wheel from the sdist, so the checks of the wheel cover both.
        run(sys.executable, "-m", "build", "--outdir", DIST, source)
        (wheel,) = DIST.glob("*.whl")
        check_contents(wheel, source, project["tool"]["hatch"]["build"]["targets"]["wheel"])
    run(sys.executable, "-m", "twine", "check", "--strict", *DIST.iterdir())
    run(sys.executable, ROOT / "tools/try_install.py", wheel, "--extra=cpp")
    print("Built and checked:", *sorted(path.name for path in DIST.iterdir()))


if __name__ == "__main__":
    main()
