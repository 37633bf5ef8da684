"""One table of stream, copy and error cases, written out as CUDA C++ and as numba.cuda.

A case is a list of steps. It prints the code of each step that fails, and the values that it shows.
`tools/record_driver_cases.py` checks that a real GPU prints the same.
"""

from typing import NamedTuple


class Case(NamedTuple):
    steps: str
    printed: str = ""
    # The symptoms of its findings and notes. The output of a race is not compared.
    symptoms: str = ""
    # Whether it needs kernels' addresses or stream flags, which the simulator does not have.
    needs_device: bool = False


HOST_RACE, STREAM_RACE = "host-uses-queued-memory", "unordered-streams"
CASES = {
    "one stream is in order": Case("upload a; add a; download a; sync a; show", "2"),
    "an event orders two streams": Case(
        "upload a; add a; record e a; wait b e; download b; sync b; show", "2"
    ),
    "the default stream waits for the others": Case(
        "upload a; add 0; download b; sync b; show", "2"
    ),
    "waiting for an event is enough": Case("upload a; download a; record e a; await e; show", "1"),
    "a download is read too early": Case("upload a; download a; show", symptoms=HOST_RACE),
    "an upload's buffer is changed too early": Case("upload a; change", symptoms=HOST_RACE),
    "an upload's buffer may be read": Case("upload a; show", "1"),
    "another stream is waited for": Case("download a; sync b; show", symptoms=HOST_RACE),
    "an idle stream does not wait for the default one": Case(
        "add_mapped 0; sync a; show_mapped", symptoms=HOST_RACE
    ),
    "two streams race": Case("add a; add b", symptoms=STREAM_RACE, needs_device=True),
    "a non-blocking stream races with the default one": Case(
        "add non_blocking; add 0", symptoms=STREAM_RACE, needs_device=True
    ),
    "a thread's own stream is in order": Case(
        "upload own; add own; download own; sync own; show", "2"
    ),
    "two threads' own streams race": Case(
        "add own; add_from_thread", symptoms=STREAM_RACE, needs_device=True
    ),
    "events are timed": Case("record e 0; add 0; record f 0; await f; elapsed e f"),
    "a blocking copy waits for events": Case("record e 0; add 0; record f 0; fetch; elapsed e f"),
    "an event is not waited for": Case(
        "record e 0; add_slowly 0; record f 0; elapsed e f", "600", "event-not-ready", True
    ),
    "an event is never recorded": Case(
        "record e 0; await e; elapsed e f", "400", "event-not-recorded"
    ),
    "an event is not timed": Case(
        "record e 0; record untimed 0; await untimed; elapsed e untimed", "400", "event-not-timed"
    ),
    "memory is pinned twice": Case("pin", "712", "pinned-already"),
    "a callback follows its stream": Case(
        "upload a; add a; download a; callback_shows a; sync a", "2"
    ),
    "a callback takes its caller's lock": Case(
        "lock; callback_changes a; unlock; sync a; show", "7"
    ),
    "work waits for a callback that is blocked": Case(
        "lock; callback_changes a; upload a; add a; download a; record e a; sync b; query e; unlock;"
        " await e; show",
        "600 8",
        needs_device=True,
    ),
    "a fault is reported by the next wait and all later calls": Case(
        "stray; sync_device; fetch", "700 700", "stray-access", True
    ),
}

# Each step in C++ and in Python, with its operands as {0} and {1}.
STEPS = {
    "upload": (
        "cudaMemcpyAsync(device, pinned, BYTES, cudaMemcpyHostToDevice, {0})",
        "device.copy_to_device(pinned, {0})",
    ),
    "download": (
        "cudaMemcpyAsync(pinned, device, BYTES, cudaMemcpyDeviceToHost, {0})",
        "device.copy_to_host(pinned, {0})",
    ),
    "fetch": ("cudaMemcpy(plain, device, BYTES, cudaMemcpyDeviceToHost)", "device.copy_to_host()"),
    "add": ("add<<<1, N, 0, {0}>>>(device, 0), cudaGetLastError()", "add[1, N, {0}](device, 0)"),
    "add_slowly": ("add_slowly<<<1, N, 0, {0}>>>(device), 0", "add_slowly[1, N, {0}](device)"),
    "add_mapped": ("add<<<1, N, 0, {0}>>>(mapped, 0), 0", "add[1, N, {0}](mapped, 0)"),
    "add_from_thread": (
        "std::thread([] {{ add<<<1, N, 0, own>>>(device, 0); }}).join(), 0",
        "ThreadPoolExecutor().submit(lambda: add[1, N, own](device, 0)).result()",
    ),
    "stray": ("add<<<1, N>>>(device, 1L << 45), cudaGetLastError()", "add[1, N](device, 1 << 45)"),
    "sync": ("cudaStreamSynchronize({0})", "{0}.synchronize()"),
    "sync_device": ("cudaDeviceSynchronize()", "cuda.synchronize()"),
    "record": ("cudaEventRecord({0}, {1})", "{0}.record({1})"),
    "wait": ("cudaStreamWaitEvent({0}, {1})", "{1}.wait({0})"),
    "await": ("cudaEventSynchronize({0})", "{0}.synchronize()"),
    "query": ("cudaEventQuery({0})", "{0}.query() or print(600)"),
    "elapsed": ("cudaEventElapsedTime(&taken, {0}, {1})", "{0}.elapsed_time({1})"),
    "pin": ("cudaHostRegister(registered, BYTES, 0)", "cuda.pinned(registered).__enter__()"),
    "show": ('printf("%d\\n", pinned[0]), 0', "print(pinned[0])"),
    "show_mapped": ('printf("%d\\n", mapped[0]), 0', "print(mapped[0])"),
    "change": ("pinned[0] = 7, 0", "pinned.fill(7)"),
    "lock": ("mutex.lock(), 0", "mutex.acquire()"),
    "unlock": ("mutex.unlock(), 0", "mutex.release()"),
    "callback_shows": (
        'cudaLaunchHostFunc({0}, [](void*) {{ printf("%d\\n", pinned[0]); }}, 0)',
        "{0}.add_callback(lambda *_: print(pinned[0]))",
    ),
    "callback_changes": ("cudaLaunchHostFunc({0}, change, 0)", "{0}.add_callback(change)"),
}

CPP = """\
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <thread>
const int N = 32, BYTES = N * sizeof(int);
const cudaStream_t own = cudaStreamPerThread;
int plain[N], registered[N], *device, *pinned, *mapped;
std::mutex mutex;
__global__ void add(int* a, long offset) { a[threadIdx.x + offset] += 1; }
__global__ void add_slowly(int* a) { for (int k = 0; k < 50000; k++) atomicAdd(a, 1); }
void change(void*) { std::lock_guard<std::mutex> held(mutex); std::fill(pinned, pinned + N, 7); }
void step(int code) { if (code) printf("%d\\n", code); cudaGetLastError(); }
int main(int, char** arguments) {
    cudaStream_t a, b, non_blocking;
    cudaEvent_t e, f, untimed;
    float taken;
    cudaStreamCreate(&a), cudaStreamCreate(&b), cudaStreamCreateWithFlags(&non_blocking, 1);
    cudaEventCreate(&e), cudaEventCreate(&f), cudaEventCreateWithFlags(&untimed, 2);
    cudaMalloc(&device, BYTES), cudaMallocHost(&pinned, BYTES), cudaMallocHost(&mapped, BYTES);
    std::fill(pinned, pinned + N, 1), std::fill(mapped, mapped + N, 1);
    cudaHostRegister(registered, BYTES, 0), cudaMemset(device, 0, BYTES);
    add<<<1, N>>>(device, 0), add_slowly<<<1, 1>>>(device), cudaDeviceSynchronize();
"""

PYTHON = """\
import threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from numba import cuda
N, mutex = 32, threading.Lock()
@cuda.jit
def add(a, offset): a[cuda.threadIdx.x + offset] += 1
@cuda.jit
def add_slowly(a):
    for _ in range(50000): cuda.atomic.add(a, 0, 1)
def change(*_):
    with mutex: pinned.fill(7)
def step(work):
    try: work()
    except Exception as error:
        print(int(error.code))
        failures.append(error)
def non_blocking_stream():
    from numba.cuda.cudadrv.driver import driver
    return cuda.external_stream(int(driver.cuStreamCreate(1)))
failures = []
a, b, own = cuda.stream(), cuda.stream(), cuda.per_thread_default_stream()
e, f, untimed = cuda.event(), cuda.event(), cuda.event(timing=False)
device, registered = cuda.to_device(np.zeros(N, np.int32)), np.zeros(N, np.int32)
pinned, mapped = cuda.pinned_array(N, np.int32), cuda.mapped_array(N, np.int32)
pinned[:] = mapped[:] = 1
(pinning := cuda.pinned(registered)).__enter__()
"""


def _statements(case, language):
    for name, *operands in map(str.split, case.steps.split(";")):
        yield STEPS[name][language].format(*operands)


def cpp_program():
    """A program that runs the case which its argument names."""
    bodies = (
        f'    if (!strcmp(arguments[1], "{name}")) {{\n'
        + "".join(f"        step(({statement}));\n" for statement in _statements(case, 0))
        + "    }\n"
        for name, case in CASES.items()
    )
    return CPP + "".join(bodies) + "    cudaDeviceSynchronize();\n}\n"


def python_program(case):
    """A program that runs one case, and then raises its first failure, which reports the finding."""
    lines = [f"step(lambda: {statement})" for statement in _statements(case, 1)]
    if "non_blocking" in case.steps:
        lines.insert(0, "non_blocking = non_blocking_stream()")
    if "add_slowly" in case.steps:
        lines.insert(0, "add_slowly[1, 1](device), cuda.synchronize()")
    return PYTHON + "\n".join(
        [*lines, "cuda.synchronize()", "for error in failures: raise error\n"]
    )
