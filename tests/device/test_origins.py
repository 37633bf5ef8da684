"""The tags under which findings wait for their undefined values to be used."""

from pytest_cudagrader.device.emulator.memory import DeviceMemory
from pytest_cudagrader.device.emulator.origins import TAGS, Origins
from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.places import Location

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
    assert not region.note_if_complete()
    region.mark_written(3, 4)
    assert region.note_if_complete()
