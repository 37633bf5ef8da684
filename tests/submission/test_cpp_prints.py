"""A C++ kernel's prints are taken out where its counts are marked."""

import subprocess

import pytest

from pytest_cudagrader.device.assembler import assemble
from pytest_cudagrader.device.emulator.ptx import linker, parser, prints
from pytest_cudagrader.records.gpus.device_specs import DEVICE_SPECS
from pytest_cudagrader.system.nvcc import toolkit
from tests.support.programs import needs_nvcc

pytestmark = needs_nvcc
KERNELS = r"""
#include <cstdio>
extern "C" __global__ void guarded(float* in, float* out, int n) {
    int i = blockIdx.x * 128 + threadIdx.x;
    if (i >= n) return;
    out[i] = in[i] * in[i];
    PRINT(if (i < 9 && blockIdx.x == 0) printf("%d %f\n", i, in[7 * i]));
}
extern "C" __global__ void looped(float* in, float* out) {
    __shared__ float sums[128];
    int t = threadIdx.x;
    sums[t] = in[t];
    for (int half = 64; half; half /= 2) {
        __syncthreads();
        if (t < half) sums[t] += sums[t + half];
        PRINT(if (t == 3) printf("%d %f\n", half, sums[3]));
    }
    if (!t) *out = sums[0];
}
extern "C" __global__ void counted(int* out) { *out = printf("%d", *out); }
"""


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """The PTX with the prints, and without them."""
    (source := tmp_path_factory.mktemp("prints") / "kernels.cu").write_text(KERNELS)
    command = toolkit() / "bin/nvcc", "-ptx", "-arch=compute_80", source, "-o", "/dev/stdout"
    return [subprocess.check_output([*command, f"-DPRINT(x)={x}"], text=True) for x in ("x", "")]


def costs(program):
    every = (instruction for block in program.blocks for instruction in block.instructions)
    accesses = [i.opcode for i in every if i.opcode in ("ld", "st", "printf", "bar")]
    return sorted(accesses), sum(bool(block.condition) for block in program.blocks)


@pytest.mark.parametrize("kernel", ["guarded", "looped"])
def test_a_kernel_is_left_with_the_accesses_and_branches_that_it_had_without_them(builds, kernel):
    printing, plain = (linker.link(parser.parse([ptx]), kernel) for ptx in builds)
    assert costs(printing) != costs(plain)
    prints.drop_prints(printing)
    assert costs(printing) == costs(plain)


def test_a_print_whose_result_is_used_stays(builds):
    before = costs(program := linker.link(parser.parse(builds[:1]), "counted"))
    prints.drop_prints(program)
    assert costs(program) == before


def test_the_assembler_counts_no_registers_for_them(builds):
    texts = prints.without_calls(builds[0]), builds[1], builds[0]
    silent, plain, printing = (assemble([ptx], "looped", DEVICE_SPECS["A100"], 0) for ptx in texts)
    assert silent.registers == plain.registers < printing.registers
