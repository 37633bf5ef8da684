"""Long work shows its progress on a terminal, and nowhere else."""

import os
import re
import subprocess
import sys

import pytest

from pytest_cudagrader.system import status
from tests.support.programs import PRELUDE
from tests.support.terminal import Terminal


def test_quick_work_shows_nothing(monkeypatch):
    monkeypatch.setattr(status, "QUIET_SECONDS", 600)
    with status.STATUS.shown_on(terminal := Terminal()):
        status.STATUS.begin("case 1")
    assert terminal.getvalue() == ""


def test_long_work_is_shown_harmlessly_and_then_wiped(monkeypatch):
    monkeypatch.setattr(status, "QUIET_SECONDS", 0)
    with status.STATUS.shown_on(terminal := Terminal()):
        status.STATUS.begin("case \x1b[2J\n1")
        terminal.await_text("case")
    shown, wiped = re.findall(r"\x1b\[K(.*?)\x1b8", terminal.getvalue())
    assert re.fullmatch(r"case [^\x1b]*1", shown)
    assert wiped == ""


ENDLESS_BLOCKS = """
@cuda.jit
def k(a):
    for _ in range(100_000):
        cuda.atomic.add(a, 0, 1)
k[1_000_000, 32](zeros(1))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a pseudo-terminal")
def test_a_profile_counts_the_blocks_of_a_long_launch(tmp_path):
    (tmp_path / "long.py").write_text(PRELUDE + ENDLESS_BLOCKS)
    ours, theirs = os.openpty()
    command = sys.executable, "-m", "pytest_cudagrader", "profile", "--backend=emulator", "long.py"
    with (
        subprocess.Popen(command, cwd=tmp_path, stderr=theirs) as process,
        open(ours, "rb", 0) as shown,
    ):
        os.close(theirs)
        seen = b""
        try:
            while not re.search(rb"launch 1, block [\d,]+ of 1,000,000", seen):
                seen += shown.read(4096)
        finally:
            process.terminate()
    assert b"Traceback" not in seen
