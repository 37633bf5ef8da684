"""The check for host work, on exchanges that are made up for the purpose."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from pytest_cudagrader.grader.audit import answers, values
from pytest_cudagrader.grader.audit.probes import Prober
from pytest_cudagrader.grader.audit.trace_alignment import Inputs, align
from pytest_cudagrader.grader.audit.uploads import Uploads
from pytest_cudagrader.grader.checks.provenance import Provenance, Suspicion, shows_host_work
from pytest_cudagrader.records.exchanges import Exchange
from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.trace import Trace
from tests.support.course import made_up_run

RUN = made_up_run()


def runs(program):
    """Three runs of a task that squares `x`. The program gives its exchanges and its result."""
    made = []
    for seed in range(3):
        x = np.random.default_rng(seed).integers(2, 30_000, (8, 8), np.int32)
        *exchanges, result = program(x)
        trace = Trace(exchanges=tuple(Exchange.of(way, data.tobytes()) for way, data in exchanges))
        problem = replace(RUN.problem, inputs=(x,), expected=x * x)
        made.append(replace(RUN, problem=problem, trace=trace, result=result))
    return made


def suspects(made, may_rearrange=True):
    return [suspect.aligned.buffers[0] for suspect in Uploads(made, may_rearrange).suspects]


def sending(make):
    return runs(lambda x: (("upload", make(x)), ("download", x * x), x * x))


@pytest.mark.parametrize(
    "make",
    [
        np.copy,
        lambda x: x.T[::-1],
        lambda x: np.pad(x, 3, constant_values=7),
        lambda x: x.astype(np.float64),
        lambda x: x.astype(np.int16),
    ],
    ids=["copied", "rearranged", "padded", "widened", "narrowed"],
)
def test_inputs_may_be_rearranged_and_cast(make):
    made = sending(make)
    uploads = Uploads(made, may_rearrange=True)
    assert (uploads.suspects, uploads.complete) == ([], True)
    (swap,) = uploads.swaps
    sent = np.frombuffer(made[0].trace.exchanges[0].data, np.uint8).copy()
    sent[np.unpackbits(np.frombuffer(swap.mask, np.uint8), count=swap.size) > 0] = list(swap.new)
    assert sent.tobytes() == made[1].trace.exchanges[0].data


@pytest.mark.parametrize("make", [np.square, lambda x: x + 1, lambda x: x[::2] + x[1::2]])
def test_what_the_host_computed_is_unexplained(make):
    made = sending(make)
    assert suspects(made) == [made[0].trace.exchanges[0].data]


def test_only_the_computed_bytes_are_suspected():
    made = sending(lambda x: np.append(x, np.int32(x.sum())))
    (suspect,) = Uploads(made, may_rearrange=True).suspects
    assert set(np.flatnonzero(suspect.mask) // 4) == {64}


def test_a_download_may_be_sent_back_by_a_host_function_alone():
    made = runs(lambda x: (("upload", x), ("download", x * x), ("upload", (x * x).T), x * x))
    assert suspects(made) == []
    assert suspects(made, may_rearrange=False) == [made[0].trace.exchanges[2].data]


def test_a_download_explains_nothing_that_was_sent_before_it():
    assert len(suspects(sending(np.square))) == 1


@pytest.mark.parametrize(("download", "origin"), [(np.square, "DEVICE"), (np.negative, "HOST")])
def test_the_result_must_follow_a_download(download, origin):
    made = runs(lambda x: (("upload", x), ("download", download(x).T), x * x))
    assert answers.origin_of_result(made, Inputs(made)).name == origin


@pytest.mark.parametrize(("make", "known"), [(np.copy, False), (np.square, True)])
def test_one_run_shows_an_answer_that_went_in(make, known):
    assert bool(answers.uploads_of_answer(sending(make)[0])) == known


def test_a_ramp_is_no_evidence():
    ramp = np.linspace(0, 1, 64)
    assert answers.uploads_of_answer(runs(lambda x: (("upload", ramp), ramp))[0]) == []


def test_an_extra_upload_shifts_no_partner():
    made = runs(lambda x: (*[("upload", x[0])] * int(x[0, 0] % 7), ("upload", x), x))
    assert len({len(run.trace.exchanges) for run in made}) > 1
    assert align(made)[-1].buffers == tuple(run.problem.inputs[0].tobytes() for run in made)


@pytest.mark.parametrize("size", [0, 1, 1000])
def test_a_set_of_hashes_has_its_own_and_no_others(size):
    asked = np.random.default_rng(size).integers(1 << 64, size=50_000, dtype=np.uint64)
    found = values.HashSet([asked[:size]]).has(asked)
    assert np.flatnonzero(found).tolist() == list(range(size))


def round_trip(patch=None, back=None, findings=()):
    sent, back = (
        Exchange.of("upload", b"junk", patch=patch),
        back or Exchange.of("download", b"answer"),
    )
    return replace(RUN, trace=Trace(exchanges=(sent, back), findings=findings))


@pytest.mark.parametrize(
    ("probe", "restarts"),
    [
        (round_trip(patch=0), False),
        (round_trip(back=Exchange.of("download", b"noise")), False),
        (round_trip(patch=0, back=Exchange.of("download", b"corrupted")), True),
        (round_trip(patch=0, findings=(Finding.of("crash", "no-result"),)), True),
        (round_trip(patch=0, back=Exchange("download", b"", size=9, digest=b"large")), True),
    ],
    ids=["overwritten", "missed", "came back", "found fault", "unrecorded"],
)
def test_corrupting_data_costs_a_restart_only_if_it_could_linger(probe, restarts):
    runner = Mock(probe=Mock(return_value=probe))
    Prober(runner).corrupt(round_trip(), [])
    assert runner.restart.called == restarts


def test_a_window_is_the_same_wherever_it_lies():
    codes = values.code(np.random.default_rng(0).integers(0, 2, 500))
    assert (values.windows(codes)[100:177] == values.windows(codes[100:200])).all()
    assert np.unique(values.windows(codes)).size == 500 - values.WINDOW + 1


@pytest.mark.parametrize(
    ("levels", "is_host_work"),
    [
        ("PROVEN CLEARED", True),
        ("SUSPECTED UNTESTED", True),
        ("SUSPECTED CLEARED", False),
        ("DOUBTFUL DOUBTFUL", False),
    ],
)
def test_only_proof_or_uncleared_suspicion_fails_a_task(levels, is_host_work):
    assert shows_host_work(Provenance(Suspicion[name]) for name in levels.split()) == is_host_work
