"""What a student sees first, a single case with its prints, a sweep, and Ctrl-C."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.course import MODEL, cudagrader, doing, run
from tests.support.programs import PRELUDE

STRIDED = (
    PRELUDE
    + "@cuda.jit\ndef k(a):\n    if cuda.grid(1) < 256: a[4 * cuda.grid(1)] = 1\na = empty(1024)\n"
)


def test_the_report_opens_with_the_cause_that_blocks_most(course):
    first, second, *rest = course.marks(
        MODEL.replace("cuda.syncthreads()", "pass", 1)
    ).output.splitlines()
    assert first.startswith("Start here: sanitizer, with ") and "cuda.syncthreads()" in second
    assert sum(second in line for line in rest) == 0


def test_one_case_shows_all_that_it_prints_and_gives_no_score(course):
    source = doing("print(*range(3000), sep='\\n')").replace(
        "c[i, j] = total", "c[i, j] = total; print('at', i, j)"
    )
    options = "--assignment=A3", "--backend=emulator", f"--submission={course.submit(source)}"
    whole = run(course.folder, "pytest", *options).stdout
    name = whole.partition("add --case ")[2].split()[0]
    assert "Score: 100 / 100" in whole and "1500" not in whole
    one = run(course.folder, "pytest", *options, "--case", name.upper())
    assert one.returncode == 0 and "No score" in one.stdout and "  | at 0 0\n" in one.stdout
    assert "".join(f"  | {n}\n" for n in range(3000)) in one.stdout


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--case=none"], "unknown --case 'none'; choose from"),
        (["--case=x", "--grade-json=g"], "no grade"),
    ],
)
def test_a_case_that_cannot_be_run_is_refused(course, options, words):
    done = run(course.folder, "pytest", "--assignment=A3", "--backend=emulator", *options)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR and words in done.stderr


def test_a_sweep_is_one_table_with_its_advice_once(tmp_path):
    (tmp_path / "sweep.py").write_text(STRIDED + "for n in 32, 64, 128, 256: k[256 // n, n](a)")
    text = cudagrader(tmp_path, "profile", "--backend=emulator", "sweep.py").stderr
    assert [text.count(words) for words in ("in 4 ways", "fastest", "bytes apart")] == [1, 1, 1]


@pytest.mark.skipif(sys.platform == "win32", reason="signals a process group")
def test_ctrl_c_still_reports_what_ran(tmp_path):
    (tmp_path / "long.py").write_text(
        STRIDED + "k[8, 32](a); cuda.synchronize(); print(flush=True)\nimport time; time.sleep(120)"
    )
    command = [
        sys.executable,
        "-m",
        "pytest_cudagrader",
        "profile",
        "--backend=emulator",
        "--json=p",
        "long.py",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **pipes) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        text = process.communicate(timeout=60)[1]
    report = json.loads((tmp_path / "p").read_text())
    assert (process.returncode, len(report["launches"]), report["findings"]) == (130, 1, [])
    assert "Interrupted" in text and "Traceback" not in text
