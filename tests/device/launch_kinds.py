"""One launch of each kind that makes the emulator allocate, for tests and benchmarks of memory use."""

import numpy as np

from pytest_cudagrader.records.pipes import device_protocol as protocol
from pytest_cudagrader.records.places import Location

ELEMENTS = 1 << 18
KERNEL = """.version 8.0\n.target sm_80\n.address_size 64
.extern .func (.param .b32 r) vprintf (.param .b64 a, .param .b64 b);
.extern .func (.param .b32 r) cudaCGSynchronize (.param .b64 a, .param .b32 b);
.extern .func (.param .b64 r) cudaCGGetIntrinsicHandle (.param .b32 a);
.global .align 1 .b8 text[4] = {104, 105, 10, 0};
.visible .entry k(.param .u64 p, .param .u64 n) {
.reg .b64 %g, %o, %n, %i; .reg .b32 %t, %b, %w, %v; .reg .pred %p;
ld.param.u64 %g, [p]; ld.param.u64 %n, [n];
mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mov.u32 %w, %ntid.x; mad.lo.u32 %t, %b, %w, %t;
cvt.u64.u32 %i, %t; mad.lo.u64 %o, %i, 4, %g;
BODY
ret; }"""
STORE = "st.global.u32 [%o], %t;"
GRID_SYNC = """{ .param .b32 a; .param .b64 h; st.param.b32 [a], 1;
call.uni (h), cudaCGGetIntrinsicHandle, (a); ld.param.b64 %n, [h]; }
{ .param .b64 h; .param .b32 a; .param .b32 r; st.param.b64 [h], %n; st.param.b32 [a], 0;
call.uni (r), cudaCGSynchronize, (h, a); }"""
PRINT = """{ .param .b64 a; .param .b64 b; .param .b32 r; mov.u64 %n, text; cvta.global.u64 %n, %n;
st.param.b64 [a], %n; st.param.b64 [b], 0; call.uni (r), vprintf, (a, b); }"""
BODIES = {
    "ordinary": STORE,
    "cooperative": STORE + GRID_SYNC,
    "checked build": STORE,
    "printf": PRINT,
    "race": "st.global.u32 [%g], %t;",
    "replayed race": "ld.global.u32 %v, [%g]; setp.eq.u32 %p, %v, 0; @%p st.global.u32 [%g], 0;",
    "trap": "trap;",
    "changing shapes": STORE,
}


def launcher(device, kind, blocks=4, threads=64):
    """A function that makes the `number`-th launch of a kind, and returns the device's reply."""
    module = device.load(KERNEL.replace("BODY", BODIES[kind]), "k")
    array = device.upload(np.zeros(ELEMENTS, np.uint32))
    if kind == "checked build":
        check = protocol.SourceCheck(where=Location("k.py", 1), subject="a", axes=("refused",))
        checked = KERNEL.replace("BODY", "check 0, %i, %n;" + STORE)
        device.ask(protocol.AddChecks(module=module, checks=(check,)), checked.encode())

    def launch(number):
        shape = (
            (1 + number % 97, 1 + number * 37 % 1024)
            if kind == "changing shapes"
            else (blocks, threads)
        )
        request, arguments = device.launch_request(module, *shape, (array, ELEMENTS + number))
        request = request.model_copy(update={"cooperative": kind == "cooperative"})
        return device.device.answer(request, arguments)[0]

    return launch
