"""Adds to an exception's finding what the grader needs to tell whether the course is at fault."""

import linecache
import re
import traceback
from dataclasses import replace
from types import ModuleType

from pytest_cudagrader.records.course_failures import Doubt, in_course_files
from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.submission.python.library_adapter import without_preambles
from pytest_cudagrader.submission.python.origins import is_ours, is_provided, is_students, location
from pytest_cudagrader.system.limits import FACT_CHARACTERS
from pytest_cudagrader.system.text import as_text

NOT_IN_MODULE = re.compile(r"cannot import name '(\w+)'")
STAR_IMPORT = re.compile(r"(?m)^\s*from\s+\S+\s+import\s*\*")


def lacks_students_name(error: BaseException) -> bool:
    """Whether code asked one of the student's modules for a name that it does not define."""
    if isinstance(error, AttributeError) and isinstance(error.obj, ModuleType):
        return is_students(vars(error.obj).get("__file__") or "<")
    return isinstance(error, ImportError) and is_students(error.path or "<")


def _module_that_failed(error: BaseException) -> str:
    """The dotted name of what is not installed, or is installed but fails as it is imported."""
    module = ""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        if is_students(file) or is_provided(file):
            break
        if frame.f_code.co_name == "<module>" and not (is_ours(file) or file.startswith("<")):
            module = str(frame.f_globals.get("__name__"))
    if module or not isinstance(error, ImportError) or is_provided(error.path or "<"):
        return module
    name = NOT_IN_MODULE.match(str(error.msg))
    return f"{error.name}.{name[1]}" if name else error.name or ""


def with_course_facts(finding: Finding, error: BaseException, text: str) -> Finding:
    """Add to a finding the module that failed to import, and the course's line if that raised."""
    if lacks_students_name(error):
        return finding
    if module := _module_that_failed(error):
        finding = replace(finding, facts=finding.facts | {"module": as_text(module, 200)})
    frames = [
        (frame.f_code, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_students(frame.f_code.co_filename) or is_provided(frame.f_code.co_filename)
    ]
    # A kernel's compile error is at its own line, whoever launched it.
    if finding.kind == "compile-error":
        where, text = finding.where, without_preambles(text).partition("\n")[0]
    elif frames:
        where = location(frames[-1][0].co_filename, frames[-1][1])
    else:
        return finding
    if not is_provided(where.file):
        return finding
    is_importing = any(code.co_name == "<module>" for code, _ in frames)
    doubt: Doubt = "" if is_importing or isinstance(error, ImportError | OSError) else "result"
    if isinstance(error, NameError) or finding.symptom == "undefined-name":
        doubt = "undefined" if STAR_IMPORT.search("".join(linecache.getlines(where.file))) else ""
    summary = as_text(f"{type(error).__name__}: {' '.join(text.split())}", FACT_CHARACTERS)
    return in_course_files(finding, where, summary, doubt)
