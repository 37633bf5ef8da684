"""Right values of another dtype earn most of the points, unless the course says otherwise."""

import pytest

from pytest_cudagrader.batch.job_settings import JobSettings

DOUBLE = "Task(lambda x: 2 * x, [ints()])"


@pytest.mark.parametrize(
    ("stated", "factor", "score"), [("", 2, 80), ("", 3, 0), ("wrong_dtype = 0", 2, 0)]
)
def test_the_share_for_another_dtype(small, stated, factor, score):
    source = f"def f(x): return scaled(x, {factor}, np.int64)"
    assert small.define(DOUBLE, stated).grade(source).score == score


def test_the_rubric_hash_follows_the_share_and_not_whether_it_is_stated(small):
    def digest(stated):
        return small.define(DOUBLE, stated).load().rubric_hash

    assert digest("") == digest("wrong_dtype = 0.8") != digest("wrong_dtype = 0")


def test_a_continued_batch_regrades_when_the_share_is_set_to_0(small):
    def fingerprint(stated):
        terms = JobSettings(small.define(DOUBLE, stated).load(), "emulator", "s" * 16, [])
        return terms.fingerprint({}, "solution.py")

    assert fingerprint("") == fingerprint("") != fingerprint("wrong_dtype = 0")
