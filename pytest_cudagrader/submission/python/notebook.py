"""Runs a notebook's cells, for `cudagrader profile`. A failed statement does not stop the rest."""

import os
import sys
from pathlib import Path
from types import ModuleType

from pytest_cudagrader.records.findings import OUR_KINDS, Finding
from pytest_cudagrader.records.pipes.submission_protocol import (
    MOST_PASSED_OVER,
    Outcome,
    PassedOver,
)
from pytest_cudagrader.records.places import Location
from pytest_cudagrader.submission.python.blame import acts_for_student
from pytest_cudagrader.submission.python.diagnosis import finding_for
from pytest_cudagrader.submission.python.statements import BrokenCell, statements_of
from pytest_cudagrader.system.notebooks import read_notebook


@acts_for_student
def run_notebook(path: str) -> Outcome:
    """Failed imports are skipped, with the NameErrors that they cause. Other errors count."""
    notebook = read_notebook(Path(path).name, Path(path).read_bytes())
    os.chdir(Path(path).parent)
    os.environ.setdefault("MPLBACKEND", "agg")
    for name, data in notebook.files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(data)
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module)["display"] = print
    failures, missing, undefined = list[Finding](), list[PassedOver](), dict[str, Finding]()
    for part in statements_of(notebook.script.decode(), path):
        try:
            if isinstance(part, BrokenCell):
                raise part.error
            exec(part.code, vars(module))
        except SystemExit:
            break
        except Exception as error:
            finding = finding_for(error, Location(path))
            cause = undefined.get(error.name or "") if isinstance(error, NameError) else None
            undefined |= dict.fromkeys(part.binds, cause or finding)
            if isinstance(error, ImportError):
                missing.append(PassedOver(finding=finding))
            elif not cause or cause.kind in OUR_KINDS:
                failures.append(cause or finding)
    return Outcome(
        failed=bool(failures),
        findings=tuple(finding for finding in failures if finding.kind not in OUR_KINDS),
        error=next((finding for finding in failures if finding.kind in OUR_KINDS), None),
        passed_over=tuple(missing[:MOST_PASSED_OVER]),
    )
