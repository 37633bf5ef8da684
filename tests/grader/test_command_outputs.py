"""A command passes by its exit status, and by what it prints and writes."""

import pytest

from pytest_cudagrader.grader.commands import outputs
from pytest_cudagrader.grader.commands.expectations import Expectation
from pytest_cudagrader.grader.commands.runner import CommandRun
from pytest_cudagrader.grader.course.config import TaskConfig


def complaint(model, printed, output, status=0, **tolerance):
    rules = TaskConfig(commands={"a": "./a"}, output=output, correctness={"points": 1, **tolerance})
    expected = Expectation(status=0, lines=tuple(outputs.selected_lines(model, output)))
    return expected.complaint(CommandRun(None, status, printed=printed), rules)


@pytest.mark.parametrize(
    ("printed", "passes"),
    [
        ("sum 12\n3\n", True),
        ("  sum   12\r\n\n3", True),
        ("i = 0\nsum 12\ni = 1\n3\ndone\n", True),
        ("here sum 12\nx=3\n", True),
        ("3\nsum 12\n", False),
        ("sum 123\n3\n", False),
        ("sum 12\n13\n", False),
        ("sum 12\n-3\n", False),
    ],
)
def test_the_models_lines_must_appear_in_order(printed, passes):
    assert (not complaint("sum 12\n3\n", printed, True)) == passes


@pytest.mark.parametrize(
    ("pattern", "printed", "said"),
    [
        ("passed|FAIL", "debug\na passed in 9 ms\nb passed in 8 ms", ""),
        ("passed|FAIL", "a passed\nb FAIL", 'prints "FAIL" where "passed" is expected'),
        ("passed", "a passed", 'prints no "passed" where that is expected'),
        ("passed|FAIL", "n passed in: 3\na passed\nb passed", ""),
        ("passed|FAIL", "passed\na passed\nb FAIL", 'prints "FAIL", which is not expected'),
        ("ERROR", "ERROR", 'prints "ERROR", which is not expected'),
        (r"^(\w) (\w+) in", "a passed in 5 ms\nb passed in 6 ms", ""),
    ],
)
def test_a_pattern_selects_what_is_compared(pattern, printed, said):
    assert complaint("a passed in 1 ms\nb passed in 2 ms\n", printed, pattern) == said


def test_numbers_may_differ_only_by_the_tasks_tolerance():
    assert complaint("mean 1.0000", "mean 1.0001", True)
    assert not complaint("mean 1.0000", "mean 1.0001", True, rtol=1e-3)
    assert complaint("mean 1.0000", "mean 1.01", True, rtol=1e-3)
    assert complaint("mean 1.0000", "peak 1.0000", "[a-z].*", rtol=1e-3)


def test_the_status_is_named():
    assert complaint("", "", False, status=2) == "ends with exit status 2"
    assert complaint("", "", False, status=139).startswith("ends with SIGSEGV")


@pytest.mark.parametrize(
    ("model", "written", "said"),
    [
        (b"1 2\n", b"1  2\r\n", ""),
        (b"1 2\n", b"", "writes no file out"),
        (b"1 2\n", b"1 2\n3\n", 'it has "3", which is not expected'),
        (b"\0\1", b"\0\1", ""),
        (b"\0\1", b"\0\2", "writes a wrong out"),
    ],
)
def test_files_are_compared(model, written, said):
    rules = TaskConfig(commands={"a": "./a"}, output_files="out", correctness={"points": 1})
    expected = Expectation(status=0, files={"out": tuple(outputs.file_lines(model))})
    found = expected.complaint(CommandRun(None, 0, files={"out": written}), rules)
    assert said in found and bool(found) == bool(said)
