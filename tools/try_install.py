"""Installs the grader with pip into a new environment, and runs tools/try_jobs.py there.

python tools/try_install.py .
python tools/try_install.py dist/*.whl
python tools/try_install.py git+URL
python tools/try_install.py . --extra cpp --over tools/colab-pins.txt
python tools/try_install.py . --extra cpp --lowest
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

TOOLS = Path(__file__).resolve().parent


def lowest_versions(extras: list[str]) -> list[str]:
    """This checkout's requirements, each pinned to its lower bound."""
    project = tomllib.loads((TOOLS.parent / "pyproject.toml").read_text())["project"]
    optional = (line for extra in extras for line in project["optional-dependencies"][extra])
    parts = (line.partition(";") for line in (*project["dependencies"], *optional))
    return [needed.replace(">=", "==") + "".join(marker) for needed, *marker in parts]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", help="a folder, a wheel or a URL")
    parser.add_argument("--extra", action="append", default=[], help="an extra, such as cpp")
    parser.add_argument("--over", metavar="FILE", help="requirements to install beforehand")
    parser.add_argument("--lowest", action="store_true", help="install the lowest allowed versions")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the environment here")
    return parser.parse_args()


def main() -> int:
    options = parse()
    url = (
        Path(options.source).resolve().as_uri() if Path(options.source).exists() else options.source
    )
    wanted = [f"pytest-cudagrader[{','.join(options.extra)}] @ {url}"]
    if options.lowest:
        wanted += lowest_versions(options.extra)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        home = (options.keep or Path(folder)).resolve()
        venv.create(home, with_pip=True)
        python = Path(home, "Scripts" if os.name == "nt" else "bin", "python")
        install = python, "-m", "pip", "install", "--quiet"
        if options.over:
            subprocess.run([*install, "--requirement", options.over], check=True)
        subprocess.run([*install, *wanted], check=True)
        return subprocess.run([python, TOOLS / "try_jobs.py"]).returncode


if __name__ == "__main__":
    sys.exit(main())
