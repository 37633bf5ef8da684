"""Starting, confining and ending processes: everything that differs between operating systems."""

import contextlib
import ctypes
import mmap
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from multiprocessing import connection
from typing import Any

import psutil

PR_SET_PDEATHSIG = 1
MAP_NORESERVE = 0x4000


def start(
    module: str, pipes: Sequence[connection.Connection], own_group: bool, **options: Any
) -> "subprocess.Popen[bytes]":
    """Run one of our modules, and hand it these pipes. `-P` keeps its folder off `sys.path`."""
    handles = [pipe.fileno() for pipe in pipes]
    if sys.platform == "win32":
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        options["startupinfo"] = subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles})
    else:
        options.update(pass_fds=handles, start_new_session=own_group)
    try:
        return subprocess.Popen([sys.executable, "-P", "-m", module, *map(str, handles)], **options)
    finally:
        for pipe in pipes:
            pipe.close()


def inherited_pipes() -> list[connection.Connection]:
    """In a process made by `start`: its pipes. From here on it does not outlive its parent."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    handles = [int(handle) for handle in sys.argv[1:]]
    if sys.platform == "win32":
        return [connection.PipeConnection(handle) for handle in handles]
    for handle in handles:
        os.set_inheritable(handle, False)
    return [connection.Connection(handle) for handle in handles]


def confine(memory_bytes: int) -> None:
    """Make this process's allocations fail past so many further bytes, and leave no core file."""
    if sys.platform == "linux":
        import resource

        most = psutil.Process().memory_info().data + memory_bytes
        with contextlib.suppress(ValueError):  # A lower limit is in force already.
            resource.setrlimit(resource.RLIMIT_DATA, (most, most))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def reserve(size: int) -> mmap.mmap | bytearray:
    """Zeros that count against the machine's memory only where they are written."""
    if size < 1 << 18:
        return bytearray(size)
    if sys.platform == "linux":
        return mmap.mmap(-1, size, mmap.MAP_PRIVATE | MAP_NORESERVE)
    return mmap.mmap(-1, size)


def usage(process: "subprocess.Popen[bytes]") -> tuple[float, int]:
    """Processor seconds and resident bytes of a process and its descendants."""
    seconds, memory = 0.0, 0
    for member in _family(process):
        with contextlib.suppress(psutil.Error):
            seconds += sum(member.cpu_times()[:4])
            memory += member.memory_info().rss
    return seconds, memory


def _family(process: "subprocess.Popen[bytes]") -> list[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        if process.poll() is None:
            head = psutil.Process(process.pid)
            return [head, *head.children(recursive=True)]
    return []


def stop(process: "subprocess.Popen[bytes]", with_traceback: bool = False) -> None:
    """End a process and its descendants. Its fault handler can first say where it was."""
    family = _family(process)
    if with_traceback and sys.platform != "win32":
        process.send_signal(signal.SIGABRT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(1)
    if sys.platform != "win32":
        with contextlib.suppress(OSError):  # It leads no group, or the group is empty.
            os.killpg(process.pid, signal.SIGKILL)
    for member in family:
        with contextlib.suppress(psutil.Error):
            member.kill()
    process.wait()


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exit status {code}"
    try:
        return f"{signal.Signals(-code).name} ({(signal.strsignal(-code) or '').lower()})"
    except ValueError:
        return f"signal {-code}"
