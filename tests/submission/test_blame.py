"""Whose failure an exception is follows from marks in the code, and never from a name."""

import pytest

from tests.support.programs import PRELUDE, words_of

DRIVER = "cuda.cudadrv.driver.driver.cuMemAlloc.__self__"
KERNEL = "@cuda.jit\ndef k(a): a[0] = 1\n"
STUDENTS = {
    "a bad index into an array that we watch": ("cuda.pinned_array(4)[9]", "IndexError"),
    "a bad operand beside one": ("cuda.pinned_array(4) + np.ones(3)", "ValueError"),
    "a bad reduction of one": ("np.sum(cuda.pinned_array(4), axis=3)", "AxisError"),
    "too many arguments for a method that we wrap": ("ramp(4).copy_to_host(1, 2, 3)", "TypeError"),
    "too few for a function that we wrap": ("cuda.pinned_array()", "TypeError"),
    "more pinned memory than there is": ("cuda.pinned_array(1 << 50)", "MemoryError"),
    "what the driver refuses": ("cuda.event().elapsed_time(cuda.event())", "never recorded"),
    "an exception named like one of ours": (
        "class DeviceRefusal(Exception): pass\nraise DeviceRefusal('mine')",
        "DeviceRefusal: mine",
    ),
    "a function named like numba's": ("def compile_cuda(): 1 / 0\ncompile_cuda()", "raises Zero"),
    "a library that the student calls": ("import json; json.loads('?')", "JSONDecodeError"),
}
# Each breaks a part of ours for one call, which then fails in another way.
OURS = {
    "an assertion": ("ask", "lambda *_: (Reply(), b'')", "k[1, 1](a)", "AssertionError"),
    "a library that we call": ("freed", "[-1]", "cuda.synchronize()", "ValidationError"),
    "a plain slip": ("mirrors", "None", "k[1, 1](a)", "AttributeError"),
}


@pytest.mark.parametrize(("source", "words"), STUDENTS.values(), ids=STUDENTS)
def test_the_students_own_mistake_is_theirs(programs, source, words):
    result = programs.run(source)
    (finding,) = result.trace.findings
    assert (result.errors, finding.kind) == ((), "invalid-call" if "elapsed" in source else "crash")
    assert words in words_of(finding)
    assert finding.lines[0] > PRELUDE.count("\n")


@pytest.mark.parametrize(("name", "broken", "call", "words"), OURS.values(), ids=OURS)
def test_a_failure_in_our_code_is_ours(programs, name, broken, call, words):
    result = programs.run(
        f"{KERNEL}from unittest.mock import patch\n"
        "from pytest_cudagrader.records.pipes.device_protocol import Reply\n"
        f"a = ramp(4)\nwith patch.object({DRIVER}.context, {name!r}, {broken}):\n    {call}\n"
    )
    (error,) = result.errors
    assert (result.trace.findings, error.kind) == ((), "grader-error")
    assert words in words_of(error)


def test_an_installed_file_is_not_the_students_because_a_folder_is_called_tests(programs):
    result = programs.run(
        "import os, numpy\nfile = os.path.join(numpy.__path__[0], 'tests', 'helper.py')\n"
        "exec(compile('1 / 0', file, 'exec'))\n"
    )
    assert [f.where.file_name for f in result.trace.findings] == [f"program{programs.count}.py"]


def test_the_students_folder_is_theirs_whatever_it_is_called(programs, tmp_path):
    script = tmp_path / "site-packages/serving.py"
    script.parent.mkdir()
    script.write_text("\n1 / 0\n")
    assert [str(f.where) for f in programs.run_file(script).trace.findings] == ["serving.py:2"]
