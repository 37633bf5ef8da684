"""A course of one small assignment, X, whose task is `f`."""

from textwrap import dedent

from pytest_cudagrader.grader.backends import Backend
from pytest_cudagrader.grader.course.assignment import load_with_every_case
from pytest_cudagrader.grader.grading import grade_submission
from pytest_cudagrader.grader.sources.snapshot import write_files
from tests.support.warm import shared_spawner

# Both take three lines.
CASES = """import numpy as np
from pytest_cudagrader import Case, Task
def ints(n=100, high=10**6, **o): return Case(str(n), lambda r: (r.integers(1, high, n, "i4"),), **o)
"""
SOLUTION = """import numpy as np
from numba import cuda

"""
KERNELS = """
@cuda.jit
def scale(x, factor, out):
    if cuda.grid(1) < out.size:
        out[cuda.grid(1)] = factor * x[cuda.grid(1)]

def scaled(x, factor=2, dtype=None):
    out = cuda.device_array(x.size, dtype or x.dtype)
    scale[-(-x.size // 128), 128](cuda.to_device(x.ravel()), factor, out)
    return out.copy_to_host().reshape(x.shape)
"""


class SmallCourse:
    def __init__(self, folder):
        self.folder = folder

    def write(self, files):
        write_files({name: text.encode() for name, text in files.items()}, self.folder)

    def define(self, task, correctness="", rubric="", keys='file = "solution.py"', top=""):
        """`task` is the last of some lines, and makes the Task."""
        *before, last = dedent(task).strip().splitlines()
        table = f"correctness = {{ points = 100{correctness and ', '}{correctness} }}"
        self.write(
            {
                "grader.toml": f"format = 1\n{top}\n[assignments.X]\n{keys}\n"
                f"[assignments.X.tasks.f]\n{table}\n{rubric}\n",
                "assignments/X/cases.py": CASES + "\n".join([*before, f"TASKS = dict(f={last})"]),
            }
        )
        return self

    def load(self):
        return load_with_every_case(self.folder, "X")

    def grade(self, source=None, backend="emulator", spawner=None, folder="work"):
        if source is not None:
            self.write(
                {"work/solution.py": SOLUTION + dedent(source).lstrip("\n") + "\n" + KERNELS}
            )
        assignment = self.load().on_backend(backend)
        spawner = spawner or shared_spawner()
        return grade_submission(assignment, self.folder / folder, Backend(backend), spawner)


def said(grade):
    return " ".join(check.message for check in grade.checks)


def kinds(grade):
    return [finding.kind for finding in grade.findings]
