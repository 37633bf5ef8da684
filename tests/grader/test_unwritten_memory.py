"""A read of unwritten memory costs marks only if the returned answer depends on it."""

import pytest

from tests.support.small_course import kinds, said

# The host always downloads the padding too.
PADDED = """
    @cuda.jit
    def double(padded, out):
        i = cuda.grid(1)
        out[i] = {value}

    def f(x):
        padded, out = cuda.device_array(128, np.float32), cuda.device_array(128, np.float32)
        padded[:100].copy_to_device(x.astype(np.float32))
        double[1, 128](padded, out)
        out = out.copy_to_host()
        return ({answer}).astype(np.int32)
"""


def graded(small, value, answer, allow=""):
    rubric = f"sanitizer = {{ points = 10, allow = [{allow}] }}"
    small.define("Task(lambda x: 2 * x, [ints()])", rubric=rubric)
    return small.grade(PADDED.format(value=value, answer=answer))


def test_padding_that_the_host_crops_away_costs_nothing(small):
    grade = graded(small, "2 * padded[i]", "out[:100]")
    assert (grade.score, kinds(grade)) == (110, [])


@pytest.mark.parametrize(
    ("value", "answer"),
    [
        pytest.param("2 * padded[i]", "out[:100] + out[100:].sum()", id="added on the host"),
        pytest.param("2 * padded[i] + 0 * padded[127]", "out[:100]", id="times zero"),
        *(
            pytest.param(value, "out[:100]", marks=pytest.mark.thorough)
            for value in (
                "2 * padded[i] + min(padded[127], np.float32(0))",
                "2 * padded[i] + (padded[127] - padded[126])",
            )
        ),
    ],
)
def test_an_answer_that_is_right_only_with_zeros_in_the_padding_loses_the_sanitizers_marks(
    small, value, answer
):
    grade = graded(small, value, answer)
    assert (grade.score, kinds(grade)) == (100, ["uninitialised"])
    assert "solution.py:7 reads padded[1" in said(grade)


@pytest.mark.thorough
def test_a_course_may_still_allow_such_a_read(small):
    assert graded(small, "2 * padded[i]", "out[:100] + out[100]", '"uninitialised"').score == 110
