"""Each faulty program in data/twins gets one finding, and its correct twin gets none.

A case starts with `=== name: kind: part of the message`. `# fault` marks a line that the finding
must name. Code after `# fault:` or `# fix:` replaces the line in the twin.
"""

import re

import pytest

from tests.support.faulty_programs import CASES
from tests.support.programs import PRELUDE, assert_clean, marked_lines, words_of


@pytest.mark.parametrize(
    ("kind", "words", "source"),
    [pytest.param(*case, id=name) for name, *case in CASES if case[0] != "clean"],
)
def test_the_fault_is_found_once_at_its_line(programs, kind, words, source):
    result = programs.run(source)
    assert not result.errors
    assert [finding.kind for finding in result.trace.findings] == [kind], result.trace.findings
    (finding,) = result.trace.findings
    assert marked_lines(PRELUDE + source) <= set(finding.lines), finding
    assert words in words_of(finding)


@pytest.mark.parametrize("source", [pytest.param(case[3], id=case[0]) for case in CASES])
def test_correct_code_is_not_accused(programs, source):
    assert_clean(programs.run(re.sub(r"(?m)^( *).*# (?:fault|fix): ", r"\1", source)))
