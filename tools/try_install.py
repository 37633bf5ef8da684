"""Installs the grader into a new environment, and does its main jobs in an empty folder.

python tools/try_install.py .
python tools/try_install.py dist/pytest_cudagrader-0.1.0-py3-none-any.whl
python tools/try_install.py git+URL
"""

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path


def main(source):
    source = str(Path(source).resolve()) if Path(source).exists() else source
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        home, course = Path(folder), Path(folder, "course")
        venv.create(home / "venv", with_pip=True)
        programs = home / "venv" / ("Scripts" if os.name == "nt" else "bin")

        def run(program, *arguments, cwd=course):
            subprocess.run([programs / program, *arguments], cwd=cwd, check=True)

        run("pip", "install", "--quiet", source, cwd=home)
        run("cudagrader", "init", "course", "--assignments=A3", cwd=home)
        run("cudagrader", "doctor")
        reports = "--grade-json=grade.json", "--grade-html=report.html", "--grade-junit=junit.xml"
        run("pytest", "-q", "--assignment=A3", "--submission=reference/A3", *reports)
        grade = json.loads((course / "grade.json").read_text())
        assert grade["score"] == 100, grade
        (home / "class/model").mkdir(parents=True)
        shutil.copy(course / "reference/A3/rmm.py", home / "class/model")
        options = "--out=../out", "--runner=local", f"--backend={grade['backend']}"
        run("cudagrader", "batch", "A3", "../class", *options)
        (row,) = csv.DictReader((home / "out/grades.csv").read_text("utf-8").splitlines())
        assert row["score"] == "100", row
        run("cudagrader", "release", "A3", "../starter")
        run("cudagrader", "gradescope", "A3", "../autograder.zip")


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
