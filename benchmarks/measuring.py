"""What the benchmarks share: a course, an installed grader, and ways to measure a command."""

import contextlib
import copy
import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
import venv
import zipfile
from functools import cached_property
from pathlib import Path

import psutil

from pytest_cudagrader.grader.course.config_file import read_config
from pytest_cudagrader.hosted.bundles.shared_files import requirements_of

HERE = Path(__file__).parent
ROOT = HERE.parent
MODEL = (ROOT / "reference/A3/rmm.py").read_text()
MODEL_CPP = (ROOT / "reference/A3/cpp/rmm.cu").read_text()
# The release that launches are compared with.
RELEASED = "b6b26bb"


def variant(source, number):
    """As right as the source, but with machine code that no cache has seen."""
    added, taken = ("n", "n") if "__global__" in source else ("a.shape[1]", "b.shape[0]")
    changed = source.replace("total = 0", f"total = {number} * {added}")
    return changed.replace("] = total", f"] = total - {number} * {taken}")


class Bench:
    """The grader is installed as users have it, without the plugins that its own tests need."""

    def __init__(self, folder):
        self.folder, self.course = folder, folder / "course"
        self.environment = os.environ | {"CUDAGRADER_CACHE": str(folder / "cache")}
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)
        self.programs = self.install("grader", ROOT, *requirements_of(read_config(ROOT), True))
        subprocess.run(
            [self.programs / "cudagrader", "init", self.course, "--assignments=A3"],
            check=True,
            capture_output=True,
        )
        shutil.copy(HERE / "floor.py", self.course / "reference")
        self.output("cudagrader", "doctor")

    def install(self, name, *requirements):
        venv.create(self.folder / name, with_pip=True)
        programs = self.folder / name / "bin"
        subprocess.run([programs / "pip", "install", "-q", *requirements], check=True)
        return programs

    @cached_property
    def released(self):
        """The same course and environment, with the code of RELEASED from git."""
        other, tree = copy.copy(self), self.folder / RELEASED
        archive = subprocess.check_output(["git", "archive", "--format=zip", RELEASED], cwd=ROOT)
        zipfile.ZipFile(io.BytesIO(archive)).extractall(tree)
        other.environment = self.environment | {"PYTHONPATH": str(tree)}
        other.course = tree
        other.output("cudagrader", "doctor")
        return other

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
        # pytest's status for a lost point is 1.
        if process.returncode > (command[0] == "pytest") or process.returncode < 0:
            sys.exit(f"{command} failed:\n{printed}")
        return printed

    def seconds(self, *command):
        start = time.perf_counter()
        self.output(*command)
        return time.perf_counter() - start

    def floor(self):
        return self.seconds("python", "reference/floor.py")

    def grading(self, name, source, *options, file="rmm.py"):
        (self.folder / name).mkdir(exist_ok=True)
        (self.folder / name / file).write_text(source)
        return (
            "pytest",
            "--assignment=A3",
            f"--submission={self.folder / name}",
            "--backend=emulator",
            *options,
        )


def peak_megabytes(process, whole_family, interval=0.01):
    """Resident memory, in which pages that processes share count once for each."""
    peak, head = 0, psutil.Process(process.pid)
    while True:
        with contextlib.suppress(psutil.Error):
            members = [head, *(head.children(recursive=True) if whole_family else ())]
            peak = max(peak, sum(member.memory_info().rss for member in members))
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=interval)
            return peak / 1e6


@contextlib.contextmanager
def bench():
    with tempfile.TemporaryDirectory(prefix="cudagrader-") as folder:
        yield Bench(Path(folder))
