"""The tags under which findings wait for their undefined values to be used."""

import numpy as np
import pytest

from pytest_cudagrader.device.emulator.memory.regions import DeviceMemory
from pytest_cudagrader.device.emulator.memory.undefined_origins import TAGS, Origins
from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.pipes.fault_injection import FaultInjection
from pytest_cudagrader.records.places import Location
from tests.support.device import Device

READ = Finding.of("uninitialised", "reads-unwritten")


def test_a_tag_is_used_again_only_once_no_memory_holds_it():
    memory = DeviceMemory(1024)
    origins, region = Origins(memory), memory.allocate(8, Location())
    region.written[4:] = held = origins.tag_for("held")
    origins.describe(held, READ)
    for run in range(5):
        tags = {origins.tag_for((run, line)) for line in range(len(TAGS) - 1)}
        assert tags == set(TAGS) - {held}
        origins.end_run()
    assert origins.downloaded(region, 0, 4) is None
    assert origins.downloaded(region, 0, 8).finding == READ


def test_a_region_with_an_undefined_value_keeps_its_flags():
    region = DeviceMemory(1024).allocate(8, Location())
    region.mark_written(0, 8)
    region.add_flags()[3] = TAGS[0]
    assert not region.drop_flags_if_complete()
    region.mark_written(3, 4)
    assert region.drop_flags_if_complete()


# Each block reads a slot of shared memory that only the block before it has written.
STALE = """.version 8.0\n.target sm_80\n.address_size 64
.visible .entry k(.param .u64 p) {
.shared .align 4 .b8 slot[4]; .reg .b64 %g; .reg .b32 %v;
ld.param.u64 %g, [p]; ld.shared.u32 %v, [slot]; st.shared.u32 [slot], 7;
red.global.add.u32 [%g], %v;
ret; }"""


@pytest.mark.parametrize(("fill", "total"), [(0, 14), (0xFF, -3)])
def test_unwritten_shared_memory_holds_what_the_last_block_left_unless_it_is_filled(fill, total):
    device = Device(fault_injection=FaultInjection(unwritten_fill=fill))
    out = device.upload(np.zeros(1, np.int32))
    device.launch(device.load(STALE, "k"), 3, 1, out)
    assert device.download(out, 1, np.int32).tolist() == [total]
    assert device.events[-1].transfer.undefined.kind == "uninitialised"
