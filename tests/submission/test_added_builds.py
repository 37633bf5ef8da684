"""A kernel that plain numba compiles runs here too, even if the builds that we add fail."""

import pytest

from tests.support.programs import assert_clean, words_of

# With its variables described in the line tables, NVVM 13 keeps a branch to a block that it has
# deleted from this kernel's checked build: "Symbol name with unsupported characters".
ROW_SUMS = """
@cuda.jit(device=True)
def digits(number, bases, into):
    rest = number + 0
    for d in range(len(bases)):
        into[d] = rest % bases[d]
        rest = rest // bases[d]

@cuda.jit(device=True)
def dot(p, q):
    total = 0
    for u, v in zip(p, q):
        total += u * v
    return total

@cuda.jit
def row_sums(x, bases, steps, out, axis, fill):
    s = cuda.shared.array(64, np.float64)
    where = cuda.local.array(32, int32)
    t, b = cuda.threadIdx.x, cuda.blockIdx.x
    width = bases[axis]
    if b < out.size:
        digits(b, bases, where)
        first = dot(where, steps)
        if t < width:
            s[t] = x[first + t * steps[axis]]
        else:
            s[t] = fill
        cuda.syncthreads()
        h = 32
        while h > 0:
            if t < h:
                s[t] += s[t + h]
            h //= 2
            cuda.syncthreads()
        if t == 0:
            out[b] = s[0]

out = np.zeros(1)
row_sums[1, 64](np.ones(50), np.array([50]), np.array([1]), out, 0, 0.0)
assert out[0] == 50
"""


def test_line_tables_do_not_make_nvvm_fail(programs):
    result = programs.run(ROW_SUMS)
    assert_clean(result)
    assert result.trace.notes == ()


def test_only_a_debug_build_describes_variables(programs):
    source = """
def described(**options):
    @cuda.jit("void(int32[::1])", **options)
    def k(a):
        i = cuda.grid(1)
        a[i] = i
    return "DILocalVariable" in k.inspect_llvm(k.signatures[0])
assert (described(), described(debug=True, opt=False)) == (False, True)
"""
    assert_clean(programs.run(source))


# `failing` makes one step of the compiler fail whenever `text` is among its arguments.
COPY = """
from unittest import mock
from cuda.bindings.nvvm import Result, nvvmError
from numba.cuda import debuginfo
from numba.cuda.cudadrv import nvvm

def failing(owner, name, text):
    original = getattr(owner, name)
    def step(*arguments, **options):
        if text in str(arguments):
            raise nvvmError(Result.ERROR_COMPILATION)
        return original(*arguments, **options)
    return mock.patch.object(owner, name, step)

@cuda.jit(device=True)
def get(a, i):
    return a[i]

@cuda.jit
def copy(a, out):
    i = cuda.grid(1)
    out[i] = get(a, i + {shift})

out = zeros(32)
with failing({step}):
    copy[1, 32](ramp(32), out)
assert out.copy_to_host()[:31].tolist() == list(range({shift}, 31 + {shift}))
"""
STEPS = {
    "the checked build": "nvvm, 'compile_ir', 'asm sideeffect'",
    "compiling line tables": "nvvm, 'compile_ir', '!dbg'",
    "writing line tables": "debuginfo.CUDADIBuilder, 'mark_subprogram', ''",
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_the_plain_build_is_the_fallback_and_faults_are_still_found(programs, step):
    assert_clean(programs.run(COPY.format(step=step, shift=0)))
    faulty = programs.run(COPY.format(step=step, shift=1))
    assert [finding.kind for finding in faulty.trace.findings] == ["out-of-bounds"]


def test_a_kernel_without_its_checked_build_gets_a_note(programs):
    (note,) = programs.run(COPY.format(step=STEPS["the checked build"], shift=0)).trace.notes
    assert "not axis by axis, because of nvvmError" in words_of(note)


def test_a_failure_of_the_plain_build_is_reported(programs):
    result = programs.run(COPY.format(step="nvvm, 'compile_ir', '4copy'", shift=0))
    (finding,) = result.trace.findings
    assert result.outcome.failed and "nvvmError" in words_of(finding)


def test_checks_that_would_not_fit_in_a_message_are_left_out(programs):
    source = """
from unittest import mock
from pytest_cudagrader.submission.numba_cuda import launches
@cuda.jit
def fill(a):
    a[cuda.grid(1)] = 1
def many_checks(library, build=launches.checked_build):
    checks, ptx = build(library)
    return checks * 20_000, ptx
with mock.patch.object(launches, "checked_build", many_checks):
    fill[1, 32](zeros(32))
"""
    result = programs.run(source)
    assert_clean(result)
    assert "a message is too long" in words_of(result.trace.notes[0])
