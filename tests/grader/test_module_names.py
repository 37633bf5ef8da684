"""A student's file may have any name: one of ours, a standard module's, or one with a hyphen."""

import pytest

from pytest_cudagrader.system.errors import UsageError
from tests.support.small_course import KERNELS, SOLUTION, said

TASK = "Task(lambda x: 2 * x, [ints()])"
WORK = SOLUTION + KERNELS + "def double(x): return scaled(x)\nf = double\n"


def grade(small, file, work, adapter="", **provided):
    keys = f'file = "{file}"\n' + (adapter and 'adapter = "adapter.py"\n')
    keys += f"provided = {[f'{name}.py' for name in provided]}"
    small.define(TASK, keys=keys).write({f"work/{name}": text for name, text in work.items()})
    course = provided | {"adapter": adapter}
    small.write({f"assignments/X/{name}.py": text for name, text in course.items() if text})
    return small.grade()


@pytest.mark.parametrize("file", ["lab-2.py", "lab.v2.py", "numba.py", "cuda.py", "code/lab-2.py"])
def test_the_graded_file_may_have_any_name(small, file):
    graded = grade(small, file, {file: WORK, "code/__init__.py": ""})
    assert graded.score == 100, said(graded)


@pytest.mark.parametrize(
    ("file", "adapter"),
    [
        ("submission.py", "import submission\ndef f(x): return submission.double(x)"),
        ("copy.py", "from copy import double as f"),
        ("time.py", "def f(x):\n    import time as work\n    return work.double(x)"),
        ("queue.py", "from queue import *\nf = double"),
        ("code/lab.py", "import code.lab\nf = code.lab.double"),
        ("select.py", "import importlib\nf = importlib.import_module('select').double"),
        ("lab-2.py", "import importlib\nf = importlib.import_module('lab-2').double"),
    ],
)
def test_an_adapter_imports_the_students_file(small, file, adapter):
    graded = grade(small, file, {file: WORK}, adapter)
    assert graded.score == 100, said(graded)


def test_the_standard_module_is_still_there_for_those_who_mean_it(small):
    work = {"random.py": "import random, tools\nassert random.seed and tools.ONE\n" + WORK}
    tools = "import random\nONE = random.randint(1, 1)"
    graded = grade(small, "random.py", work, "from random import double as f", tools=tools)
    assert (graded.score, graded.notes) == (100, ()), said(graded)


def test_a_helper_is_imported_and_a_stray_file_is_not(small):
    main = "import signal, sched\ndef f(x): return sched.scheduler and signal.double(x)"
    stray = dict.fromkeys(["sched.py", "numpy.py", "heapq.py"], "import os; os._exit(1)")
    helper = SOLUTION + KERNELS + "def double(x): return scaled(np.asarray(x))"
    graded = grade(small, "lab.py", {"lab.py": main, "signal.py": helper, **stray})
    assert (graded.score, graded.notes) == (100, ()), said(graded)


def test_a_missing_function_in_such_a_file_is_the_students_fault(small):
    adapter = "import copy\ndef f(x): return copy.double(x)"
    graded = grade(small, "copy.py", {"copy.py": "def twice(x): pass"}, adapter)
    assert graded.score == 0 and "has no attribute 'double'" in said(graded)


def test_a_name_may_have_an_accent_as_macos_saves_it(small):
    assert (
        small.define(TASK, keys='file = "re\u0301duit.py"').load().layout.file == "re\u0301duit.py"
    )


@pytest.mark.parametrize(
    ("keys", "top", "words"),
    [
        ('file = "lab 2.py"', "", "only letters, digits, _, - and dots"),
        ('file = "lab.ipynb"', "", "a notebook is graded under the name of its .py file"),
        ('file = "../lab.py"', "", "should be a .py or .cu file"),
        ('file = "cases.py"', "", "the course's file of cases"),
        ('file = "a.py"\nadapter = "a.py"', "", "both the student's file and the adapter"),
        ('file = "a.py"', 'grader_url = "grader"', "then @ and a revision"),
        ('file = "a.py"', '[assignments."Lab 1"]', "letters, digits, _ and -"),
        ('file = "a.py"\ntasks.mat-mul.correctness.points = 1', "", "letters, digits and _"),
    ],
)
def test_a_name_that_cannot_be_used_is_refused_in_words(small, keys, top, words):
    with pytest.raises(UsageError) as raised:
        small.define(TASK, keys=keys, top=top).load()
    assert words in str(raised.value) and "\\w" not in str(raised.value)
