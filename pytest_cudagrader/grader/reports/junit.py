"""A grade as JUnit XML.

A test case has no field for points, so they go in its output and in its suite's properties.
"""

from collections.abc import Iterable, Iterator
from xml.etree import ElementTree

from junit_xml import TestCase, TestSuite

from pytest_cudagrader.grader.reports.phrases import feedback, points_of
from pytest_cudagrader.records.grade import Check, Grade
from pytest_cudagrader.system.text import harmless, number, number_or_blank

LONGEST = 2000


def _case(grade: Grade, check: Check, owner: str) -> TestCase:
    points = f"Points: {points_of(check)} / {number(check.max_points)}"
    case = TestCase(harmless(check.id), owner, stdout=points)
    # junit-xml turns a failure that has no text into a pass (its `TestCase.is_failure`).
    text = feedback(grade, check, LONGEST).strip() or check.status
    tell = {
        "failed": case.add_failure_info,
        "error": case.add_error_info,
        "review": case.add_error_info,
        "blocked": case.add_skipped_info,
    }
    if check.status in tell:
        tell[check.status](text.partition("\n")[0], text)
    return case


def suite(grade: Grade, name: str, totals: tuple[float | None, float] | None = None) -> TestSuite:
    """A grade as a test suite, with a case for each check.

    `totals` are the score and its maximum, where an instructor has changed them.
    """
    score, most = totals or (grade.score, grade.max_score)
    properties = {"score": number_or_blank(score), "max_score": number(most)}
    for check in grade.checks:
        properties[harmless(f"points:{check.id}")] = number(check.points)
        properties[harmless(f"max_points:{check.id}")] = number(check.max_points)
    cases = [_case(grade, check, harmless(name)) for check in grade.checks]
    return TestSuite(harmless(name), cases, properties=properties)


def ungraded_suite(name: str, reason: str, is_ours: bool) -> TestSuite:
    """The suite of a student without a grade: an error if the fault `is_ours`, else a skip."""
    case = TestCase("submission", harmless(name))
    (case.add_error_info if is_ours else case.add_skipped_info)(harmless(reason))
    return TestSuite(harmless(name), [case])


def document(suites: Iterable[TestSuite]) -> Iterator[bytes]:
    """The XML document in pieces, so that a large class is never in memory at once."""
    yield b'<?xml version="1.0" encoding="utf-8"?>\n<testsuites>\n'
    for one in suites:
        element = one.build_xml_doc(encoding="utf-8")
        ElementTree.indent(element)
        yield ElementTree.tostring(element, encoding="unicode").encode() + b"\n"
    yield b"</testsuites>\n"
