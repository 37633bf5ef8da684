"""Every finding that the code can make has its words, and only a language's file names its API."""

import ast
import re
import string

import pytest

from pytest_cudagrader.grader.wording import common
from pytest_cudagrader.grader.wording.language import language_named
from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.places import Element, Location, Thread
from pytest_cudagrader.system.front_ends import FRONT_ENDS
from tests.support.package_sources import SOURCES
from tests.support.programs import LANGUAGE

# How many of each maker's first arguments come before the symptom.
MAKERS = {"Finding.of": 1, "Refused": 1, "_ended": 1, "refuse": 0, "_refusal": 0}
NAMES_A_LANGUAGE = re.compile(r"(?i)numba|numpy|python|\\bcuda\\.\\w|\\bnp\\.")
LANGUAGES = sorted({front_end.language for front_end in FRONT_ENDS})


def texts_in(*starts):
    """The string literals in the files whose paths begin so, without docstrings."""
    for path, source in SOURCES.items():
        if path.as_posix().startswith(starts):
            nodes = list(ast.walk(ast.parse(source)))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            constants = (n for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
            yield from (n.value for n in constants if isinstance(n.value, str))


def made_findings():
    """The keys and the facts' names at each place that spells them out."""
    for source in SOURCES.values():
        for call in (n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Call)):
            if (start := MAKERS.get(ast.unparse(call.func))) is not None:
                keys = [a.value if isinstance(a, ast.Constant) else None for a in call.args[start:]]
                if keys and isinstance(keys[0], str):
                    yield keys[0], [*keys, None][1], {keyword.arg for keyword in call.keywords}


def test_each_finding_that_is_made_has_a_sentence_and_its_facts():
    symptoms, remedies = dict(common.STATEMENTS), {None: ""}
    for language in map(language_named, LANGUAGES):
        symptoms, remedies = symptoms | language.symptoms, remedies | language.remedies
    made = list(made_findings())
    assert len(made) > 40
    for symptom, remedy, facts in made:
        fields = string.Formatter().parse(symptoms[symptom] + remedies[remedy])
        # A keyword of None stands for `**facts`.
        assert None in facts or {name for _, name, _, _ in fields if name} <= facts, symptom


@pytest.mark.parametrize("name", LANGUAGES)
def test_each_language_has_the_words_that_the_shared_code_asks_for(name):
    language = language_named(name)
    keys = {*language.symptoms, *language.remedies, *common.STATEMENTS}
    asked = set(texts_in("device/", "records/", "grader/checks/", "grader/supervisor/"))
    # Only Python has top-level statements.
    asked -= set(texts_in("grader/supervisor/top_level.py", "records/missing_names.py"))
    assert asked & {*LANGUAGE.symptoms, *LANGUAGE.remedies} <= keys


def test_no_sentence_is_left_unused():
    used = set(
        texts_in(
            "device/",
            "records/",
            "submission/",
            "grader/checks/",
            "grader/s",
            "grader/audit/",
            "grader/wording/language.py",
        )
    )
    unused = {*LANGUAGE.symptoms, *LANGUAGE.remedies, *common.STATEMENTS} - used
    assert {key for key in unused if not key.startswith("limited by")} == set()


def test_the_device_and_the_checks_name_no_language():
    texts = texts_in(
        "device/", "records/", "grader/checks/", "grader/wording/common", "grader/wording/device"
    )
    # The emulator's own runtime is built by numba, with settings that have no spaces.
    assert [text for text in texts if " " in text and NAMES_A_LANGUAGE.search(text)] == []


def test_a_race_is_worded_from_its_facts():
    here, there = Location("/work/k.py", 7), Location("/work/k.py", 9)
    race = Finding.of(
        "race",
        "unordered-accesses",
        "barrier-between",
        operation="atomic",
        element=Element("tile", (1, 2)),
        thread=Thread((3, 0), (5,)),
        other_operation="load",
        other_place=there,
        other_thread=Thread((4, 0), (5,)),
    ).at(here, there)
    assert str(LANGUAGE.word(race.with_paths(lambda path: path[6:]))).startswith(
        "k.py:7 atomically updates tile[1, 2] in thread (3, 0) of block 5, while line 9 reads it "
        "in thread (4, 0) of block 5. Nothing orders the two"
    )


@pytest.mark.parametrize(
    "forged",
    [
        Finding.of("crash", "no such symptom"),
        Finding.of("crash", "stopped", "no such remedy"),
        Finding.of("crash", "exception"),
        Finding.of("crash", "too-many-launches", most="text"),
        Finding.of("crash", "waits-at-other-barrier", thread=1, other_place=(2,)),
        Finding.of("crash", "gpu-hang", seconds=10**400),
    ],
)
def test_a_forged_finding_keeps_its_kind_and_cannot_break_the_grader(forged):
    assert LANGUAGE.word(forged).message == "has a failure of the kind crash."


def test_a_fact_is_never_read_as_a_template():
    finding = Finding.of("crash", "exception", summary="{summary.__class__}")
    assert LANGUAGE.word(finding).message == "The program raises {summary.__class__}."
