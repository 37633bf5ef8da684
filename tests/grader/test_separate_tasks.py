"""A failure in Python costs only the tasks that need the failing file or function."""

import pytest

from tests.support.small_course import CASES, KERNELS, SOLUTION

COURSE = """format = 1
[assignments.X]
file = "first.py"
{keys}
tasks.f.correctness.points = 60
tasks.g.correctness.points = 40
"""
TASKS = "TASKS = dict(f=Task(lambda x: 2 * x, [ints()]), g=Task(lambda x: 3 * x, [ints()]))"
FIRST = SOLUTION + KERNELS + "def f(x): return scaled(x)\n"
NOT_PYTHON = "def g(x):\n    return = x\n"
EAGER = '@cuda.jit("void(int32[:])")\ndef k(x):\n    x[0] = undeclared\n'


def grade(small, work, **provided):
    """The score, and what is said of task g."""
    keys = f"provided = {[f'{name}.py' for name in provided]}\n"
    keys += 'adapter = "adapter.py"' if "adapter" in provided else ""
    course = {"cases": CASES + TASKS, "second": "def g(x): pass", **provided}
    small.write({f"assignments/X/{name}.py": text for name, text in course.items()})
    small.write({f"work/{name}.py": text for name, text in work.items()})
    small.write({"grader.toml": COURSE.format(keys=keys)})
    graded = small.grade()
    return graded.score, " ".join(c.message for c in graded.checks if "g:" in c.id)


ADAPTERS = {
    "names": {"adapter": "from second import g\nfrom first import f"},
    "modules": {"adapter": "import second, first\ng = second.g\ndef f(x): return first.f(x)"},
    "stars": {"adapter": "from second import *\nfrom first import *"},
    "through a provided module": {
        "adapter": "import library\nf = library.f\ndef g(x): return library.g(x)",
        "library": "from second import *\nfrom first import *",
    },
}


@pytest.mark.parametrize("provided", ADAPTERS.values(), ids=ADAPTERS)
def test_a_syntax_error_in_one_of_an_adapters_files(small, provided):
    score, said = grade(small, {"first": FIRST, "second": NOT_PYTHON}, **provided)
    assert score == 60 and "second.py:2 is not valid Python" in said, said


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ({}, "No module named 'second'"),
        ({"second": "import absent\ng = absent.g"}, "second.py:1 raises ModuleNotFoundError"),
        ({"second": "def triple(x): pass"}, "cannot import name 'g'"),
        ({"second": "def g(x, y): pass"}, "cannot take 1 arguments"),
    ],
    ids=["missing", "import", "renamed", "signature"],
)
def test_another_failure_in_one_of_an_adapters_files(small, second, words):
    score, said = grade(small, {"first": FIRST, **second}, **ADAPTERS["names"])
    assert score == 60 and words in said, said


def test_an_adapter_that_compiles_the_students_function_as_it_is_imported(small):
    adapter = SOLUTION + "from first import f, body\nk = cuda.jit('void(int32[:])')(body)\n"
    work = {"first": "def body(x):\n    x[0] = undeclared\n" + FIRST}
    score, said = grade(small, work, adapter=adapter + "def g(x): k[1, 1](x)")
    assert score == 60 and "first.py:2 does not compile" in said, said


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("from second import *", "second.py:2 is not valid Python"),
        (EAGER + "def g(x): k[1, 1](x)", "the name undeclared is not defined"),
        (
            "def k(x): x[0] = undeclared\nk = cuda.jit('void(int32[:])')(k)\ndef g(x): k[1, 1](x)",
            "the name undeclared is not defined",
        ),
    ],
    ids=["star", "decorated", "wrapped"],
)
def test_a_failure_in_the_students_own_top_level_code(small, code, words):
    score, said = grade(small, {"first": FIRST + code, "second": NOT_PYTHON})
    assert score == 60 and words in said, said


def test_a_wrong_answer_is_not_put_down_to_what_only_another_task_needs(small):
    first = FIRST + "import cupy\ndef f(x): return cupy.asarray(x)\ndef g(x): return scaled(x, 4)"
    _, said = grade(small, {"first": first})
    assert "elements wrong" in said and "CuPy" not in said


def test_the_course_may_catch_its_own_modules_failure(small):
    adapter = "try:\n    from fast import f\nexcept RuntimeError:\n    from first import f"
    fast = "raise RuntimeError('no GPU')\ndef f(x): pass"
    assert grade(small, {"first": FIRST}, adapter=adapter, fast=fast)[0] == 60
