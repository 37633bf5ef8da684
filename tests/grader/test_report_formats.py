"""Each outside format has its documented fields, the right points, and hostile text as text."""

import base64
import json
import re
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import PurePosixPath
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pytest_cudagrader.grader.reports import classroom50, github, gradescope, junit
from pytest_cudagrader.records.findings import WordedFinding
from pytest_cudagrader.records.grade import Check
from tests.support.classroom50 import RUNNER
from tests.support.grades import HOSTILE, SCORES, SOURCES

each_sample = pytest.mark.parametrize("name", SCORES)
FOLDER = PurePosixPath("assignments/A3")


def is_inert(text):
    commands = re.search(r"(?m)^\s*::|##\[", text)
    return not commands and not re.search("[\x00-\x08\x0b-\x1f\u202e\ufffe\uffff]", text)


def as_junit(grade):
    (suite,) = ElementTree.fromstring(b"".join(junit.document([junit.suite(grade, "A3")])))
    return suite


@each_sample
def test_junit(grades, name):
    grade = grades(name)
    suite = as_junit(grade)
    tags = {"passed": [], "failed": ["failure"], "blocked": ["skipped"], "error": ["error"]}
    cases = suite.findall("testcase")
    assert [(c.get("classname"), c.get("name"), [part.tag for part in c]) for c in cases] == [
        ("A3", check.id, [*tags[check.status], "system-out"]) for check in grade.checks
    ]
    assert [int(suite.get(count)) for count in ("tests", "failures", "errors", "skipped")] == [
        len(cases),
        *(len(suite.findall(f"*/{tag}")) for tag in ("failure", "error", "skipped")),
    ]
    properties = {p.get("name"): p.get("value") for p in suite.iter("property")}
    assert (properties["score"], properties["max_score"]) == (
        str(SCORES[name]).replace("None", ""),
        "100",
    )
    points = [float(value) for key, value in properties.items() if key.startswith("points:")]
    assert sum(points) == pytest.approx(grade.points_earned)
    text = "".join(suite.itertext())
    assert is_inert(text)
    assert ("]]></system-out>&amp;" in text, "characters cut" in text) == (name == "hostile",) * 2


def test_a_failure_without_words_is_still_one_in_junit(grades):
    silent = replace(grades("perfect"), checks=(Check("own", "failed", 0, 1, " "),))
    assert as_junit(silent).get("failures") == "1"


@each_sample
def test_the_classroom_result(grades, name):
    grade = grades(name)
    outputs = dict(line.split("=", 1) for line in github.outputs(grade).splitlines())
    result = json.loads(base64.b64decode(outputs.pop("result"), validate=True))
    assert outputs == {"score": str(SCORES[name]).replace("None", ""), "max-score": "100"}
    status = {"perfect": "pass", "error": "error"}.get(name, "fail")
    assert (result["version"], result["status"], result["max_score"]) == (1, status, 100)
    assert sum(test["score"] for test in result["tests"]) == pytest.approx(grade.points_earned)
    fields = {"name", "status", "score", "message", "test_code", "filename", "line_no", "duration"}
    for test in result["tests"]:
        assert test.keys() == fields
        assert is_inert(test["message"])
        assert ("provisional" in test["name"]) == (test["status"] == "error")


@each_sample
def test_the_job_summary(grades, name):
    grade = grades(name)
    page = MarkdownIt("commonmark").enable("table").render(github.summary(grade))
    tags = {"h2", "h3", "p", "pre", "code", "table", "thead", "tbody", "tr", "th", "td"}
    assert set(re.findall(r"<(\w+)", page)) <= tags
    assert page.count("<tr>") == len(grade.checks) + 1
    assert ("provisional" if name == "error" else f"Score: {SCORES[name]} / 100") in page
    assert ("&lt;script&gt;" in page) == (name == "hostile")


@each_sample
def test_annotations_are_one_command_each(grades, name):
    commands = github.annotations(grades(name), FOLDER)
    for command in commands:
        found = re.fullmatch(
            r"::(error|warning|notice) \w+=[^:,\r\n]*(,\w+=[^:,\r\n]*)*::(.*)", command
        )
        assert is_inert(found[3].replace("%0A", "\n"))
        assert not re.search("%(?!25|0A|0D)", found[3])
    assert (len(commands) == 1) == (name == "perfect")


def test_annotations_point_at_the_students_lines(grades):
    line = SOURCES["crashed"].split("a.shape[2]")[0].count("\n") + 1
    crash, _ = github.annotations(grades("crashed"), FOLDER)
    assert crash.startswith(f"::error file=assignments/A3/rmm.py,line={line},title=crash::")
    waste = github.annotations(grades("partial"), PurePosixPath("a,b:c"))[0]
    assert waste.startswith("::warning file=a%2Cb%3Ac/rmm.py,line=14,title=loads::rmm.py:14 reads")
    assert "file=" not in "".join(github.annotations(grades("crashed"), None))


def test_githubs_limits_hold_however_much_there_is_to_say(grades):
    checks = tuple(Check(f"c{k}", "failed", 0, 1, f"{k}{HOSTILE * 50}") for k in range(300))
    findings = tuple(WordedFinding(HOSTILE, "/etc/passwd", (k + 1,), HOSTILE) for k in range(99))
    grade = replace(
        grades("crashed"),
        checks=checks,
        findings=findings,
        output={c.id: "é" * 9999 for c in checks},
    )
    levels = [command.split()[0] for command in github.annotations(grade, FOLDER)]
    assert (levels.count("::error"), levels.count("::warning")) == (10, 10)
    assert "file=" not in "".join(github.annotations(grade, FOLDER))
    summary = github.summary(grade)
    assert len(summary.encode()) < 1 << 20 and "The rest is cut" in summary
    assert len(github.classroom_result(grade)) < 128 << 10


@each_sample
def test_classroom_50(grades, name):
    result = classroom50.result(grades(name), RUNNER, datetime(2026, 12, 1, 10, tzinfo=UTC))
    tests = result.pop("tests")
    assert result == {
        "schema": "classroom50/result/v1",
        "classroom": "gpu",
        "assignment": "a3",
        "submission": RUNNER["SUBMISSION_TAG"],
        "commit": RUNNER["COMMIT_URL"],
        "release": RUNNER["RELEASE_URL"],
        "review": RUNNER["COMMIT_URL"],
        "datetime": "2026-12-01T10:00:00Z",
        "score": round(grades(name).points_earned),
        "max-score": 100,
    }
    assert sum(test["score"] for test in tests) == result["score"]
    for test in tests:
        assert (type(test["score"]), type(test["max-score"]), type(test["passed"])) == (
            int,
            int,
            bool,
        )
        assert is_inert(test["message"])
    assert any("provisional" in test["test-name"] for test in tests) == (name == "error")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3000), st.sampled_from([0, 0.3, 0.999, 1])), min_size=1))
def test_whole_points_stay_close_and_never_hide_a_miss(shares):
    checks = [
        Check("c", "failed", int(most * share) / 100, most / 100, "") for most, share in shares
    ]
    points = classroom50.whole_points(checks)
    assert abs(sum(most for _, most in points) - sum(c.max_points for c in checks)) <= 0.501
    for check, (score, most) in zip(checks, points, strict=True):
        assert 0 <= score <= most and abs(score - check.points) < 2
        assert score == most or check.points < check.max_points or not check.points
        assert score == 0 or check.points
    missed = any(
        c.points < c.max_points and most for c, (_, most) in zip(checks, points, strict=True)
    )
    assert not missed or sum(score for score, _ in points) < sum(most for _, most in points)


@each_sample
def test_gradescope(grades, name):
    grade = grades(name)
    results = json.loads(json.dumps(gradescope.results(grade, 3.2, "visible")))
    assert (results["score"], results["execution_time"]) == (grade.points_earned, 3)
    assert {results[key] for key in results if key.endswith("_format")} == {"text"}
    assert (results["visibility"], results["stdout_visibility"]) == ("visible", "hidden")
    assert ("provisional" in results["output"]) == (name == "error")
    assert sum(test["score"] for test in results["tests"]) == pytest.approx(results["score"])
    graded = sum(test["max_score"] for test in results["tests"])
    assert graded + grade.points_ungraded == pytest.approx(100)
    for test in results["tests"]:
        assert test["visibility"] == ("hidden" if "instructor" in test["name"] else "visible")
        assert test.get("status") in (("passed", "failed") if test["max_score"] else (None,))
        assert isinstance(test["number"], str)
        assert is_inert(test["output"]) and len(test["output"]) < 10_000
