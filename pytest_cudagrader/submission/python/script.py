"""Runs a program as `python SCRIPT` or `python -m MODULE` would."""

import os
import runpy
import sys
from pathlib import Path

from pytest_cudagrader.records.pipes.submission_protocol import Outcome, RunScript
from pytest_cudagrader.submission.python.blame import acts_for_student
from pytest_cudagrader.submission.python.notebook import run_notebook
from pytest_cudagrader.submission.python.origins import mark_as_students
from pytest_cudagrader.system.notebooks import NOTEBOOK


@acts_for_student
def run_script(job: RunScript) -> Outcome:
    sys.argv = [job.target, *job.arguments]
    try:
        if job.is_module:
            sys.path.insert(0, os.getcwd())
            runpy.run_module(job.target, run_name="__main__", alter_sys=True)
        else:
            sys.path.insert(0, os.path.dirname(os.path.realpath(job.target)))
            mark_as_students(Path(os.path.abspath(job.target)).parent)
            if NOTEBOOK.search(job.target):
                return run_notebook(os.path.abspath(job.target))
            runpy.run_path(job.target, run_name="__main__")
    except SystemExit as end:
        if not isinstance(end.code, int | None):
            print(end.code, file=sys.stderr)
        return Outcome(failed=end.code not in (0, None))
    return Outcome()
