"""What the benchmarks share: an installed grader with a course, and ways to measure a command.

The grader is used only through its commands, so any commit's can be measured.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
import venv
from pathlib import Path

import psutil

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
MODEL = (ROOT / "reference/A3/rmm.py").read_text()
MODEL_CPP = (ROOT / "reference/A3/cpp/rmm.cu").read_text()
COMPILER_PINS = tomllib.loads((ROOT / "grader.toml").read_text())["compiler"]


def variant(source, number):
    """A solution of A3 with the same results but other machine code, so that no cache has it."""
    added, taken = ("n", "n") if "__global__" in source else ("a.shape[1]", "b.shape[0]")
    changed = source.replace("total = 0", f"total = {number} * {added}")
    return changed.replace("] = total", f"] = total - {number} * {taken}")


class Bench:
    """One version of the grader, installed as users have it: without the plugins of its own tests.

    Each version has its own environment, cache and course, and all have the same compiler.
    """

    def __init__(self, name, source, folder):
        self.name, self.folder, self.course = name, folder, folder / "course"
        self.environment = os.environ | {"CUDAGRADER_CACHE": str(folder / "cache")}
        for variable in ("PYTHONDONTWRITEBYTECODE", "PYTHONPATH"):
            self.environment.pop(variable, None)
        pins = (f"{package}=={version}" for package, version in COMPILER_PINS.items())
        self.programs = self.install("grader", f"{source}[cpp]", *pins)
        self.course.mkdir()
        self.output("cudagrader", "init", self.course, "--assignments=A3")
        shutil.copy(HERE / "floor.py", self.course / "reference")
        self.output("cudagrader", "doctor", "--backend=emulator", errors=None)

    def install(self, name, *requirements):
        venv.create(self.folder / name, with_pip=True)
        programs = self.folder / name / "bin"
        command = programs / "pip", "install", "-q", *requirements
        subprocess.run(command, env=self.environment, check=True)
        return programs

    def start(self, program, *arguments, errors=subprocess.DEVNULL, **settings):
        command = [self.programs / program, *map(str, arguments)]
        environment = self.environment | settings
        return subprocess.Popen(
            command,
            cwd=self.course,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        )

    def output(self, *command, **settings):
        process = self.start(*command, **settings)
        printed = process.communicate()[0]
        # pytest exits with 1 when the submission loses a point.
        if process.returncode > (command[0] == "pytest") or process.returncode < 0:
            sys.exit(f"{command} failed with {self.name}:\n{printed}")
        return printed

    def seconds(self, *command):
        start = time.perf_counter()
        self.output(*command)
        return time.perf_counter() - start

    def floor(self):
        return self.seconds("python", "reference/floor.py")

    def grading(self, name, source, *options, file="rmm.py"):
        """Writes a submission of A3 into the folder `name`, and returns the command that grades it."""
        (self.folder / name).mkdir(exist_ok=True)
        (self.folder / name / file).write_text(source)
        return (
            "pytest",
            "--assignment=A3",
            f"--submission={self.folder / name}",
            "--backend=emulator",
            *options,
        )


def peak_megabytes(process, with_children, interval=0.01):
    """The peak resident memory. A page that several processes share counts once for each."""
    peak, head = 0, psutil.Process(process.pid)
    while True:
        with contextlib.suppress(psutil.Error):
            members = [head, *(head.children(recursive=True) if with_children else ())]
            peak = max(peak, sum(member.memory_info().rss for member in members))
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=interval)
            return peak / 1e6


@contextlib.contextmanager
def bench(commit=None):
    """Installs the grader of a commit, or else of the working tree, in a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="cudagrader-") as folder:
        source = ROOT
        if commit:
            source, archive = Path(folder, "source"), Path(folder, "source.zip")
            if subprocess.run(["git", "archive", "-o", archive, commit], cwd=ROOT).returncode:
                sys.exit(f"Cannot read the commit {commit}.")
            shutil.unpack_archive(archive, source)
        yield Bench(commit or "the working tree", source, Path(folder))
