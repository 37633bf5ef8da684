"""Traces a failure about a missing name to the top-level statement that should have defined it."""

import re
from collections.abc import Sequence

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.pipes.submission_protocol import PassedOver

# Among a statement's names, this stands for whatever `from module import *` would have given.
ANY_NAME = "*"
# How Python says that a name is missing: from a module, or from something else.
UNDEFINED = re.compile(
    r"(?:NameError: |ImportError: cannot import |AttributeError: module )"
    r".*?(?:name|attribute) '(\w+)'"
)
NO_MEMBER = re.compile(r"(?:AttributeError: .*?attribute|KeyError:) '(\w+)'")
UNDEFINED_SYMPTOMS = "no-function", "undefined-name"
# Other symptoms that carry the name, such as those left when `k = cuda.jit(signature)(k)` fails.
OTHER_SYMPTOMS = "misspelt", "not-a-kernel", "plain-function", "launches-plain-function"


def missing_name(finding: Finding) -> str:
    """The name that a finding reports as missing, or ""."""
    if finding.symptom in (*UNDEFINED_SYMPTOMS, *OTHER_SYMPTOMS):
        return str(finding.facts.get("name"))
    summary = str(finding.facts.get("summary", ""))
    found = UNDEFINED.match(summary) or NO_MEMBER.match(summary)
    return found[1] if found else ""


def cause_among(statements: Sequence[PassedOver], finding: Finding) -> int | None:
    """The index of the last statement that should have defined the finding's missing name."""
    wanted = [missing_name(finding)]
    if finding.symptom in UNDEFINED_SYMPTOMS or UNDEFINED.match(str(finding.facts.get("summary"))):
        wanted.append(ANY_NAME)
    last_first = range(len(statements))[::-1]
    return next((k for name in wanted for k in last_first if name in statements[k].names), None)
