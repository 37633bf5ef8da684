"""The stock course's own checks, on made-up runs. A token use of a feature earns nothing."""

import runpy

import numpy as np
import pytest

from pytest_cudagrader.device.emulator.streams.vector_clocks import Streams
from pytest_cudagrader.grader.course.observation import observe
from pytest_cudagrader.records.gpus.device_specs import DEVICE_SPECS
from pytest_cudagrader.records.pipes.device_control import Observed
from pytest_cudagrader.records.pipes.device_protocol import StreamRequest, TraceRecord
from pytest_cudagrader.records.places import Location
from pytest_cudagrader.records.trace import Access, ArrayLabel, Copy, DeviceCopy, Launch, Span
from tests.support.programs import LANGUAGE, ROOT

A5, A10 = (runpy.run_path(str(ROOT / f"assignments/{name}/cases.py")) for name in ("A5", "A10"))
SIZE = 65_536
DATA, SCRATCH, OUT = 1, 2, 3


class Run:
    """Issues work as a program would. Each piece is an allocation, and a range of bytes in it."""

    def __init__(self):
        self.streams, self.observed = Streams(), Observed()

    def position(self, stream, reads=(), writes=()):
        self.streams.enqueue(stream)
        spans = [Span(*own, False) for own in reads] + [Span(*own, True) for own in writes]
        return self.streams.position(stream, spans)

    def copy(self, direction, stream, piece):
        position = self.position(
            stream, **{"writes" if direction == "upload" else "reads": [piece]}
        )
        copy = Copy(
            direction, piece[2] - piece[1], stream=stream, memory="pinned", position=position
        )
        self.observed.add(TraceRecord(transfer=copy))

    def fill(self, stream, piece):
        position = self.position(stream, writes=[piece])
        self.observed.add(
            TraceRecord(device_copy=DeviceCopy("fill", piece[2] - piece[1], position=position))
        )

    def launch(self, stream, reads, written):
        lanes = (written[2] - written[1]) // 4
        store = Access(Location(), ArrayLabel("a"), "global", "store", 4, 1, 0, lanes, 1, 1, ())
        launch = Launch("k", Location(), (1, 1, 1), (32, 1, 1), 8, 0, 0, 1, (store,), (), stream)
        self.observed.add(
            TraceRecord(launch=launch, position=self.position(stream, reads, [written]))
        )

    def chunk(self, stream, *piece):
        self.copy("upload", stream, piece)
        self.launch(stream, [piece], piece)
        self.copy("download", stream, piece)

    def chunks(self, *streams):
        size = SIZE // len(streams)
        for k, stream in enumerate(streams):
            self.chunk(stream, DATA, k * size, (k + 1) * size)
        return self

    def record(self, stream):
        self.streams.order(StreamRequest(action="record_event", stream=stream, event=1))
        self.observed.add(
            TraceRecord(event_recorded=True, before_event=self.streams.before_event(1))
        )

    @property
    def seen(self):
        return observe(
            np.zeros(SIZE // 4, np.int32), self.observed.trace, DEVICE_SPECS["H100"], LANGUAGE
        )


@pytest.mark.parametrize("streams", [(5, 6), (5, 6) * 32, range(5, 21)])
def test_chunks_on_several_streams_overlap(streams):
    assert A10["overlap"](Run().chunks(*streams).seen) is None


def test_a_kernel_that_first_zeroes_the_whole_array_costs_no_overlap():
    run = Run()
    run.launch(0, [], (DATA, 0, SIZE))
    assert A10["overlap"](run.chunks(5, 6).seen) is None


def test_kernels_that_overlap_only_the_uploads_are_enough():
    run = Run()
    for stream, piece in ((5, (DATA, 0, SIZE // 2)), (6, (DATA, SIZE // 2, SIZE))):
        run.copy("upload", stream, piece)
        run.launch(stream, [piece], piece)
    run.streams.order(StreamRequest(action="device_synchronize"))
    run.copy("download", 5, (DATA, 0, SIZE))
    assert A10["overlap"](run.seen) is None


WHOLE_SCRATCH = SCRATCH, 0, SIZE // 2
DECOYS = {
    "small chunks": lambda run: [run.chunk(6, SCRATCH, 0, 128) for _ in range(9)],
    "large launches": lambda run: [run.launch(6, [WHOLE_SCRATCH], WHOLE_SCRATCH) for _ in range(9)],
    "a large upload": lambda run: run.copy("upload", 6, WHOLE_SCRATCH),
    "a large download": lambda run: (
        run.fill(6, WHOLE_SCRATCH),
        run.copy("download", 6, WHOLE_SCRATCH),
    ),
}


@pytest.mark.parametrize("decoy", DECOYS)
def test_a_decoy_beside_one_stream_is_no_overlap(decoy):
    run = Run().chunks(5, 5, 5, 5)
    DECOYS[decoy](run)
    assert "cannot overlap" in A10["overlap"](run.seen)


def test_one_chunk_is_no_overlap_even_beside_a_second_copy_of_the_work():
    run = Run().chunks(5)
    run.chunk(6, SCRATCH, 0, SIZE)
    assert "One launch handles nearly all" in A10["overlap"](run.seen)


@pytest.mark.parametrize(
    ("stream", "waits", "counts"),
    [(5, False, True), (0, False, True), (7, False, False), (5, True, False)],
)
def test_an_event_counts_only_behind_work_that_is_under_way(stream, waits, counts):
    run = Run().chunks(5, 6)
    if waits:
        run.streams.order(StreamRequest(action="device_synchronize"))
    run.record(stream)
    assert (A10["events"](run.seen) is None) == counts


def test_an_event_still_counts_behind_a_copy_that_blocked_the_host():
    run = Run().chunks(5, 6)
    run.streams.wait_for(5)
    run.record(5)
    assert A10["events"](run.seen) is None


IMAGE, RESULT = (DATA, 0, SIZE), (OUT, 0, SIZE)
TABLES = {
    "there before the run": lambda run: None,
    "uploaded": lambda run: run.copy("upload", 0, WHOLE_SCRATCH),
    "written by a kernel": lambda run: run.launch(0, [], WHOLE_SCRATCH),
}


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("is_from_image", [False, True], ids=["weights", "a padded image"])
def test_an_array_that_is_not_made_from_the_image_counts_as_weights(table, is_from_image):
    run = Run()
    run.copy("upload", 0, IMAGE)
    TABLES[table](run)
    if is_from_image:
        run.launch(0, [IMAGE], WHOLE_SCRATCH)
    run.launch(0, [IMAGE, WHOLE_SCRATCH], RESULT)
    assert (A5["constant_weights"](run.seen) is None) == is_from_image
