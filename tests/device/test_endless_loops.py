"""A loop that cannot end is stopped early and named. One that is only long runs to its end."""

import numpy as np
import pytest

from pytest_cudagrader.device.emulator.launch import execution
from pytest_cudagrader.system import limits
from tests.support.device import Device
from tests.support.programs import PRELUDE, assert_clean, marked_lines, words_of


def program(body):
    lines = ["@cuda.jit", "def k(a, out):", "    i, n, j = cuda.grid(1), a[9], 0"]
    lines += [f"    {line}" for line in body.splitlines()]
    return "\n".join([*lines, "k[2, 64](ramp(128), zeros(128))", ""])


@pytest.mark.parametrize(
    "body",
    [
        "while j < n:  # fault\n    out[i] += a[i]",
        "while True:  # fault\n    out[i] += 1",
        "while j < n:  # fault\n    out[i] += j\n    j = (j + 1) % 4",
        # The compiler leaves no trace of the `while` line in this loop, so its first line is named.
        "while j < n:\n    for m in range(n):  # fault\n        out[i] += a[m]\n    cuda.syncthreads()",
        "for m in range(n):\n    out[i] += 1\nwhile i == 70 and j < n:  # fault\n    out[i] += a[i]",
    ],
)
def test_a_loop_that_cannot_end_is_named_long_before_the_budget(programs, body):
    trace = programs.run(program(body)).trace
    (finding,) = trace.findings
    assert finding.kind == "timeout"
    assert "never ends" in words_of(finding)
    assert marked_lines(PRELUDE + program(body)) == set(finding.lines)
    assert trace.launches[0].instructions < 5_000_000


@pytest.mark.parametrize(
    "body",
    [
        "while j < 30_000 * n:\n    out[i] += a[j & 63]\n    j += 1",
        "while out[i] < 30_000 * n:\n    out[i] += a[1]",
        "while cuda.atomic.add(out, 0, 1) < 1_000_000 * n:\n    pass",
        "for m in range(30_000 * n):\n    for j in range(a[3]):\n        out[i] += j",
    ],
)
def test_a_long_loop_runs_to_its_end(programs, body):
    result = programs.run(program(body))
    assert_clean(result)
    assert result.trace.launches[0].instructions > 1_000_000


COUNTING = """.version 8.0\n.target sm_80\n.address_size 64\n.file 1 "k.py"
.visible .entry k(.param .u64 p, .param .u64 q) {
.reg .b64 %g, %n, %v; .reg .pred %p;
ld.param.u64 %g, [p]; ld.param.u64 %n, [q];
.loc 1 7 1
again: atom.global.add.u64 %v, [%g], 1; setp.lt.u64 %p, %v, %n; @%p bra again;
ret; }"""


def test_a_loop_that_used_up_one_budget_gets_no_more_of_a_larger_one():
    device = Device(instructions=1_000_000)
    module, counter = device.load(COUNTING, "k"), device.upload(np.zeros(1, np.uint64))
    spent = []
    for budget in (1_000_000, 1_000_000_000):
        device.device.allow(device.device.device_config.model_copy(update={"instructions": budget}))
        reply, _ = device.device.answer(*device.launch_request(module, 1, 1, (counter, 1 << 60)))
        assert (reply.refusal.kind, reply.refusal.where.line) == ("timeout", 7)
        spent.append(device.device.instructions)
    assert spent[0] >= 1_000_000
    assert spent[1] < 2_000_000


STEPS = """
@cuda.jit
def k(a, step):
    j = 0
    while j < 4:  # fault
        a[0] += 1
        j += step
a = zeros(1)
for step in (1, 1, 1, 0):
    k[1, 1](a, step)
"""


@pytest.mark.parametrize(
    "then", ["", "k[1, 1](a, 1)\nprint('went on')", "a.copy_to_host()\nprint('went on')"]
)
def test_the_device_does_no_work_past_a_launch_that_the_program_did_not_wait_for(programs, then):
    result = programs.run(STEPS + then)
    (finding,) = result.trace.findings
    assert set(finding.lines) == marked_lines(PRELUDE + STEPS)
    assert len(result.trace.launches) == 4
    assert "went on" not in result.output


# Each thread takes memory from the heap, and perhaps gives it back, until its count reaches `n`.
HEAP = """.version 8.0\n.target sm_80\n.address_size 64
.extern .func (.param .b64 r) malloc(.param .b64 size);
.extern .func free(.param .b64 pointer);
.visible .entry k(.param .u64 q) {{
.reg .b64 %n, %count, %got; .reg .pred %p;
ld.param.u64 %n, [q]; mov.u64 %count, 0;
again:
{{ .param .b64 size; .param .b64 r; st.param.b64 [size], 4;
call.uni (r), malloc, (size); ld.param.b64 %got, [r]; }}
{free}
{loop}
ret; }}"""
FREE = "{ .param .b64 pointer; st.param.b64 [pointer], %got; call.uni free, (pointer); }"
LOOP = "add.u64 %count, %count, 1; setp.lt.u64 %p, %count, %n; @%p bra again;"


def heap_refusal(blocks, rounds, free=FREE, loop=LOOP, budget=100_000):
    device = Device(instructions=budget)
    module = device.load(HEAP.format(free=free, loop=loop), "k")
    return device.device.answer(*device.launch_request(module, blocks, 64, (rounds,)))[0].refusal


def test_the_heap_is_charged_for_only_in_a_long_loop(monkeypatch):
    monkeypatch.setattr(execution, "UNCHARGED_HEAP_CALLS", 1024)
    assert heap_refusal(16, 1, loop="") is None
    assert heap_refusal(4, 8) is None
    assert heap_refusal(1, 1 << 60).symptom == "out-of-instructions"


def test_our_limit_on_allocations_is_our_error_unless_a_loop_leaks_up_to_it(monkeypatch):
    monkeypatch.setattr(execution, "UNCHARGED_HEAP_CALLS", 256)
    monkeypatch.setattr(limits, "ALLOCATIONS", 300)
    assert heap_refusal(8, 1, free="").kind == "unsupported"
    assert heap_refusal(1, 1 << 60, free="", budget=1_000_000).kind == "timeout"


def test_a_kernel_without_a_loop_that_uses_up_the_budget_is_not_told_of_one():
    refusal = heap_refusal(16, 1, loop="", budget=100)
    assert (refusal.kind, refusal.symptom) == ("timeout", "too-much-work")
    assert "in a loop" not in words_of(refusal)
