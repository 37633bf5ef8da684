"""A volatile flag with fences orders a message. Without them, the message is in a race."""

import pytest

from tests.support.programs import CPP, DATA, assert_clean, needs_nvcc, run_cpp, words_of

pytestmark = needs_nvcc
FLAGS = DATA / "cpp/flags.cu"


@pytest.mark.parametrize("scene", ["fenced", "chain", "one_word", "meet"])
def test_a_message_behind_a_flag_arrives_without_a_finding(scene):
    result = run_cpp(FLAGS, scene)
    assert_clean(result)
    assert (result.output, result.trace.notes) == ("5\n", ())


@pytest.mark.parametrize(
    ("scene", "array"),
    [
        ("unfenced", "message"),
        ("writer_unfenced", "message"),
        ("reader_unfenced", "message"),
        ("chain_unfenced", "sums"),
    ],
)
def test_a_missing_fence_is_a_race_on_the_message(scene, array):
    (finding,) = run_cpp(FLAGS, scene).trace.findings
    assert (finding.kind, finding.arrays) == ("race", (array,))
    assert "needs a thread fence" in words_of(finding, CPP)


def test_volatile_data_that_is_no_flag_still_races():
    (finding,) = run_cpp(FLAGS, "largest").trace.findings
    assert (finding.kind, finding.remedy) == ("race", "volatile-orders-nothing")
