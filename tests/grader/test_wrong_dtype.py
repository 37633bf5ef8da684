"""Right values of another dtype earn most of the points, unless the course says otherwise."""

import pytest

from pytest_cudagrader.batch.job_settings import BatchTerms

DOUBLE = "Task(lambda x: 2 * x, [ints()])"


@pytest.mark.parametrize(
    ("stated", "factor", "score"), [("", 2, 80), ("", 3, 0), ("wrong_dtype = 0", 2, 0)]
)
def test_the_share_for_another_dtype(small, stated, factor, score):
    source = f"def f(x): return scaled(x, {factor}, np.int64)"
    assert small.define(DOUBLE, stated).grade(source).score == score


# As the release in which the default was 0 gave them.
HASHES = {
    "": "fad7a8c18c4f8421",
    "wrong_dtype = 0": "fad7a8c18c4f8421",
    "wrong_dtype = 0.8": "312802c041ddb85d",
    "rtol = 1e-7, wrong_dtype = 1": "0906fb41638b438e",
}


@pytest.mark.parametrize(("stated", "digest"), HASHES.items())
def test_a_rubric_keeps_its_stored_hash(small, stated, digest):
    assert small.define(DOUBLE, stated).load().rubric_hash.startswith(digest)


def test_a_continued_batch_regrades_when_the_share_is_set_to_0(small):
    def fingerprint(stated):
        terms = BatchTerms(small.define(DOUBLE, stated).load(), "emulator", "s" * 16, [])
        return terms.fingerprint({}, "solution.py")

    assert fingerprint("") == fingerprint("") != fingerprint("wrong_dtype = 0")
