"""A course that grades with its own Makefile and checker, and has a hidden command."""

import shutil

import pytest

from pytest_cudagrader.grader.sources.snapshot import write_files
from pytest_cudagrader.system.toolkit import toolkit_obstacle
from tests.support.programs import ROOT

DATA = ROOT / "tests/data/own-program"
MODEL = (DATA / "reference/Rows/rows.cu").read_bytes()
SECRET_SIZE = b"43 517"
HIDDEN = {
    "reference/Rows/hidden.toml": b'[tasks.rows]\ncommands = { odd = "./hidden.sh" }\n',
    "reference/Rows/hidden/hidden.sh": b"#!/bin/sh\nexec ./checker %s\n" % SECRET_SIZE,
}
needs_make = pytest.mark.skipif(
    bool(toolkit_obstacle()) or not shutil.which("make"), reason="no toolkit, or no make"
)


def work(name):
    return (DATA / "work" / name / "rows.cu").read_bytes()


def own_program(folder):
    """A copy in this folder, with one small public command, to save time."""
    shutil.copytree(DATA, folder, ignore=shutil.ignore_patterns("work"))
    rules = """format = 1

[assignments.Rows]
file = "rows.cu"
build = "make"

[assignments.Rows.tasks.rows]
commands = { ragged = "./checker 37 301" }
correctness = { points = 90 }
sanitizer = { points = 10 }
"""
    write_files({"grader.toml": rules.encode(), **HIDDEN}, folder)
    return folder
