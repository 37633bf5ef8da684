"""Each short cut that the emulator takes for speed changes no value, finding or count."""

import numpy as np
import pytest

from pytest_cudagrader.device.emulator.launch.execution import Execution
from pytest_cudagrader.device.emulator.memory.regions import Region
from pytest_cudagrader.device.emulator.modules import kernel as kernels
from pytest_cudagrader.device.emulator.ptx.uniformity import WarpUniformity
from pytest_cudagrader.device.emulator.runtime.layout import Memory
from tests.support import random_kernels
from tests.support.device import Device
from tests.support.racing_kernels import kernel as racing_kernel


def racing(seed):
    device = Device()
    module, array = device.load(racing_kernel(seed), "k"), device.upload(np.zeros(256, np.uint32))
    launch = device.launch(module, 1 + seed % 2, 64, array)
    return device.findings, launch, device.download(array, 256, np.uint32).tolist()


def branching(seed, launches=1):
    body, blocks, threads = random_kernels.generate(seed)
    device, size = Device(), random_kernels.SLOTS * blocks * threads
    module = device.load(random_kernels.as_ptx(body), "k")
    data = device.upload(np.random.default_rng(seed).integers(0, 1 << 20, 1024, np.int32))
    out = device.upload(np.zeros(size, np.int32))
    records = [device.launch(module, blocks, threads, data, out) for _ in range(launches)]
    return device.findings, records[-1], device.download(out, size, np.int32).tolist()


def test_runs_find_the_races_that_cells_do(monkeypatch):
    usual, blank = list(map(racing, range(40))), Execution._blank_record

    def keeping_cells(execution, config):
        record = blank(execution, config)
        record.view(execution.state.dtype)["keeps_cells"] = 1
        return record

    monkeypatch.setattr(Execution, "_blank_record", keeping_cells)
    assert list(map(racing, range(40))) == usual
    assert sum(bool(found) for found, *_ in usual) > 10


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SITES_WITH_WAYS", 0),
        ("warp_uniformity", lambda *_: WarpUniformity()),
        ("HOT_INSTRUCTIONS", -1),
    ],
)
def test_another_build_gives_the_same(monkeypatch, name, value):
    usual = list(map(branching, range(8)))
    monkeypatch.setattr(kernels, name, value)
    assert list(map(branching, range(8))) == usual


def test_a_launch_in_used_tables_is_as_the_first():
    assert all(branching(seed, launches=3) == branching(seed) for seed in range(8))


# Odd lanes take twice the step of even ones. Both steps are constants.
UNEQUAL_STEPS = """.version 8.0\n.target sm_80\n.address_size 64
.visible .entry k(.param .u64 p) {
.reg .b64 %g, %o; .reg .b32 %t, %odd, %step, %sum, %k; .reg .pred %p;
ld.param.u64 %g, [p]; mov.u32 %t, %tid.x; and.b32 %odd, %t, 1;
mov.u32 %step, 1; mov.u32 %sum, 0; mov.u32 %k, 0; setp.eq.u32 %p, %odd, 0; @%p bra again;
mov.u32 %step, 2;
again: add.u32 %sum, %sum, %step; add.u32 %k, %k, 1; setp.lt.u32 %p, %k, 5; @%p bra again;
mul.wide.u32 %o, %t, 4; add.u64 %g, %g, %o; st.global.u32 [%g], %sum;
ret; }"""


def test_lanes_that_were_wrongly_taken_to_agree_are_noticed(monkeypatch):
    recompile, recompiled = kernels.Kernel.recompile, []
    monkeypatch.setattr("pytest_cudagrader.device.emulator.ptx.uniformity._apart", lambda *_: ())
    monkeypatch.setattr(kernels.Kernel, "recompile", lambda k: recompiled.append(recompile(k)))
    device = Device()
    out = device.upload(np.zeros(64, np.int32))
    device.launch(device.load(UNEQUAL_STEPS, "k"), 1, 64, out)
    assert device.download(out, 64, np.int32).tolist() == [5, 10] * 32
    assert recompiled


@pytest.mark.parametrize(("starts", "is_complete"), [((0, 32, 64), True), ((0, 64), False)])
def test_an_array_that_arrives_in_pieces_keeps_no_flags_once_it_is_whole(starts, is_complete):
    region = Region.blank(1, Memory.GLOBAL, 0, 96)
    for start in starts:
        region.mark_written(start, start + 32)
    assert (region.written is None) == is_complete
