"""A kernel's `printf` gives the text that C's does."""

import struct

import pytest

from pytest_cudagrader.device.emulator.launch.printf import WIDEST, format_output


def printed(template, layout, *values):
    memory = {1: template.encode(), 2: struct.pack(layout, *values), 3: b"text"}

    def read(address, size):
        region, start = divmod(address, 1000)
        return memory[region][start : start + size]

    return format_output(read, 1000, 2000).decode()


@pytest.mark.parametrize(
    ("template", "layout", "values", "text"),
    [
        ("%d %5.2f %lld%%", "idq", (-1, 0.5, 1 << 40), "-1  0.50 1099511627776%"),
        ("%u %#x %-6s|%.2s", "iiQQ", (-1, 255, 3000, 3000), "4294967295 0xff text  |te"),
        ("%*d %d", "iii", (4, 7, 8), "   7 8"),
        ("%*d|", "ii", (-4, 7), "7   |"),
        ("%3c%-3c|", "ii", (65, 66), "  AB  |"),
        ("%6p", "Q", (255,), "  0xff"),
        ("%hx %hd %hhu", "iii", (-1, 65535, -1), "ffff -1 255"),
        ("%#o %#o", "ii", (8, 0), "010 0"),
        ("%a %A %a %d", "dddi", (1.5, -4.0, float("inf"), 3), "0x1.8p+0 -0X1P+2 inf 3"),
    ],
)
def test_conversions(template, layout, values, text):
    assert printed(template, layout, *values) == text


def test_a_width_from_an_argument_is_bounded():
    assert len(printed("%*d", "ii", 2**31 - 1, 7)) == WIDEST
