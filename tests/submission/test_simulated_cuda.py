"""The simulator's warps, streams and host arrays, held to what the emulator does."""

import re

import pytest

from pytest_cudagrader.grader.course.observation import observe
from pytest_cudagrader.records.gpus.device_specs import DEVICE_SPECS
from tests.support.faulty_programs import CASES as TWINS
from tests.support.marks import thorough
from tests.support.programs import DATA, LANGUAGE, PRELUDE, assert_clean, marked_lines

PROGRAMS = {
    name: source
    for path in sorted((DATA / "simulated").glob("*.txt"))
    for name, _, source in (case.partition("\n") for case in path.read_text().split("=== ")[1:])
}
QUICK = "every shuffle", "a pipeline on two streams, joined by events", "mapped and managed memory"
# The faults of data/twins that the simulator can see.
VISIBLE = {
    name: (kind, source)
    for name, kind, words, source in TWINS
    if "a host array" in words or "its lane" in words or "waits for lane" in words
}


def seen_of(result):
    """The output, and what an instructor's check sees of the transfers and their order."""
    assert_clean(result)
    run = observe(None, result.trace, DEVICE_SPECS["H100"], LANGUAGE)
    work = *run.launches, *run.transfers
    return {
        "output": result.output,
        "events": run.events,
        "transfers": [(t.direction, t.size, t.memory, bool(t.stream)) for t in run.transfers],
        "order": [[run.ordered(one, other) for other in work] for one in work],
    }


@pytest.mark.parametrize("name", [*QUICK, *thorough(n for n in PROGRAMS if n not in QUICK)])
def test_a_program_does_what_it_does_on_the_emulator(simulated, programs, name):
    assert seen_of(simulated.run(PROGRAMS[name])) == seen_of(programs.run(PROGRAMS[name]))


@pytest.mark.parametrize("name", VISIBLE)
def test_a_wrong_mask_or_a_missing_wait_is_found_at_its_line(simulated, name):
    kind, source = VISIBLE[name]
    result = simulated.run(source)
    (finding,) = *result.trace.findings, *result.errors
    assert finding.kind == kind
    assert marked_lines(PRELUDE + source) <= set(finding.lines)


@pytest.mark.parametrize("name", [*VISIBLE, *thorough(t[0] for t in TWINS if t[0] not in VISIBLE)])
def test_correct_code_is_not_accused(simulated, name):
    source = next(twin[3] for twin in TWINS if twin[0] == name)
    result = simulated.run(re.sub(r"(?m)^( *).*# (?:fault|fix): ", r"\1", source))
    assert not result.trace.findings
    assert [error.kind for error in result.errors] in ([], ["unsupported"])
