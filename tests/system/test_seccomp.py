"""The seccomp filter refuses every way into a new namespace, and allows threads and fork."""

import errno
import platform
import struct
import subprocess
import sys

import pytest

from pytest_cudagrader.system import linux

# From the kernel's audit.h, and its tables of system calls.
MACHINES = {
    "x86_64": (0xC000003E, {"clone": 56, "clone3": 435, "unshare": 272, "setns": 308, "read": 0}),
    "aarch64": (0xC00000B7, {"clone": 220, "clone3": 435, "unshare": 97, "setns": 268, "read": 63}),
}
# From sched.h: CLONE_NEWNS, NEWCGROUP, NEWUTS, NEWIPC, NEWUSER, NEWPID and NEWNET.
NAMESPACES = (0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000)
# The flags of glibc's fork, pthread_create and posix_spawn.
HONEST = (0x1200011, 0x3D0F00, 0x4111)
ALLOWED, FAILS_WITH = 0x7FFF0000, 0x50000
FILTERED = """
import ctypes, os, subprocess, sys, threading
from pytest_cudagrader.system import linux

linux.set_option(linux.SET_NO_NEW_PRIVILEGES, 1)
linux.install_seccomp_filter()
for number, flags in {calls}:
    try:
        linux.call("syscall", number, flags, 0, 0, 0, 0) or os._exit(0)
        print("allowed")
    except OSError as error:
        print(error.errno)
thread = threading.Thread(target=print, args=["thread"])
thread.start()
thread.join()
sys.stdout.flush()
os.waitpid(os.fork() or os._exit(0), 0)
os.waitpid(os.posix_spawnp("echo", ["echo", "spawned"], os.environ), 0)
"""


def answer(architecture, call, argument):
    """Interpret the filter as the kernel would, so that any machine can test both."""
    audit, numbers = MACHINES[architecture]
    data = struct.pack("<IIQQ", numbers[call], audit, 0, argument)
    program, at = linux.seccomp_filter(architecture), 0
    while True:
        operation, if_true, if_false, operand = program[at]
        at += 1
        if operation == 0x06:
            return operand
        if operation == 0x20:
            (value,) = struct.unpack_from("<I", data, operand)
        else:
            tests = {0x15: value == operand, 0x35: value >= operand, 0x45: value & operand}
            at += if_true if tests[operation] else if_false


@pytest.mark.parametrize("architecture", MACHINES)
def test_the_filter_of_each_architecture(architecture):
    for flag in NAMESPACES:
        for call in ("clone", "unshare", "setns"):
            assert answer(architecture, call, flag | HONEST[0]) == FAILS_WITH | errno.EPERM
        assert answer(architecture, "read", flag) == ALLOWED
    assert {answer(architecture, "clone", flags) for flags in HONEST} == {ALLOWED}
    assert answer(architecture, "clone3", 0) == FAILS_WITH | errno.ENOSYS


@pytest.mark.skipif(
    sys.platform != "linux" or platform.machine() not in MACHINES, reason="needs seccomp"
)
def test_the_kernel_applies_it():
    _, numbers = MACHINES[platform.machine()]
    new_user, child_signal = 0x10000000, 17
    calls = [(numbers["clone"], flag | new_user | child_signal) for flag in NAMESPACES]
    calls += [(numbers["unshare"], new_user), (numbers["setns"], -1), (numbers["clone3"], 0)]
    command = [sys.executable, "-c", FILTERED.format(calls=calls)]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert said == [*[str(errno.EPERM)] * 9, str(errno.ENOSYS), "thread", "spawned"]
