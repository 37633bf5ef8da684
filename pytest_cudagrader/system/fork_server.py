"""A server that forks warmed-up processes, and the handle on each such process. Linux only.

Between the server and each process stands a keeper process. The keeper reports the exit status, and
ends everything that the process left behind, even if the asker (the process that holds the handle)
has died.
"""

import contextlib
import json
import os
import select
import signal
import socket
import threading
import traceback
from collections.abc import Callable, Sequence
from dataclasses import asdict
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import NoReturn

import psutil

from pytest_cudagrader.system import linux, sandbox
from pytest_cudagrader.system.errors import ServerEnded
from pytest_cudagrader.system.processes import Process, descendants, end_with_parent
from pytest_cudagrader.system.sandbox import Cell

Main = Callable[[Connection, Connection], None]


def _as_socket(pipe: Connection) -> socket.socket:
    return socket.socket(fileno=os.dup(pipe.fileno()))


class Forked(Process):
    """A process forked by the server, confined to `cell` if one is given.

    The process is handed the two `pipes`, and prints to the descriptor `output`. With no
    `output`, it has the server's standard streams.
    """

    def __init__(
        self, server: Connection, pipes: Sequence[Connection], output: int | None, cell: Cell | None
    ) -> None:
        self._keeper, theirs = Pipe()
        self._code: int | None = None
        self._turn = threading.Lock()
        try:
            with _as_socket(server) as line:
                handles = [pipe.fileno() for pipe in (theirs, *pipes)]
                socket.send_fds(line, [b"?"], handles if output is None else [*handles, output])
            theirs.close()
            self._keeper.send_bytes(json.dumps(cell and asdict(cell)).encode())
            self._keeper_id, self._reaper_id, self.pid = json.loads(self._keeper.recv_bytes())
        except (EOFError, OSError):
            raise ServerEnded from None
        finally:
            for pipe in (theirs, *pipes):
                pipe.close()

    def wait(self, seconds: float | None = None) -> int | None:
        with self._turn:
            if self._code is None and self._keeper.poll(seconds):
                try:
                    self._code = int(self._keeper.recv_bytes())
                except (EOFError, OSError):
                    self._code = -signal.SIGKILL
                self._keeper.close()
        return self._code

    def family(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            if self.wait(0) is None:
                members = descendants(self._keeper_id)
                return [member for member in members if member.pid != self._reaper_id]
        return []

    def kill(self, family: list[psutil.Process]) -> None:
        with contextlib.suppress(OSError):
            self._keeper.send_bytes(b"")


def _fork(action: Callable[[], object]) -> int:
    """Run `action` in a forked child, which then exits. Returns the child's id."""
    if child := os.fork():
        return child
    try:
        action()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _reap_orphans() -> NoReturn:
    """Serve as a PID namespace's first process, which adopts and reaps orphans.

    The program cannot have this role, because the first process is deaf to most signals
    (pid_namespaces(7)).
    """
    end_with_parent()
    os.closerange(0, 1 << 16)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        signal.pause()


def _await_end(child: int, asker: Connection) -> int | None:
    """Wait for the child and return its wait status, or None if the asker writes or dies first."""
    woken, waker = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        ended, status = os.waitpid(-1, os.WNOHANG)
        if ended == child:
            return status
        ready, _, _ = select.select([asker.fileno(), woken], [], [], 0 if ended else None)
        if asker.fileno() in ready:
            return None
        with contextlib.suppress(BlockingIOError):
            os.read(woken, 1 << 16)


def _end_all(child: int, reaper: int) -> None:
    """Kill and reap the child and all its descendants.

    Killing a PID namespace's first process, `reaper`, kills all the others (pid_namespaces(7)).
    """
    with contextlib.suppress(OSError):
        os.kill(reaper or -child, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for member in descendants(os.getpid()):
                    with contextlib.suppress(psutil.Error):
                        member.kill()
                os.wait()


def _keep(main: Main, server: socket.socket, handles: list[int]) -> None:
    """Be the keeper: fork a process to run `main`, wait, clean up, and report its exit status."""
    server.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # Orphaned descendants then become the keeper's children (PR_SET_CHILD_SUBREAPER in prctl(2)).
    linux.set_option(linux.SET_SUBREAPER, 1)
    pipes: list[Connection] = [Connection(handle) for handle in handles[:3]]
    (asker, first, second), outputs = pipes, handles[3:]
    terms = json.loads(asker.recv_bytes())
    cell, reaper = terms and Cell(**terms), 0
    if cell and "namespaces" in cell.layers:
        sandbox.separate(cell)
        reaper = _fork(_reap_orphans)

    def run() -> None:
        asker.close()
        for output in outputs:
            os.dup2(output, 1)
            os.dup2(output, 2)
        os.setsid()
        if cell:
            sandbox.enter(cell)
        end_with_parent()
        main(first, second)

    child, status = _fork(run), None
    try:
        first.close()
        second.close()
        for output in outputs:
            os.close(output)
        asker.send_bytes(json.dumps([os.getpid(), reaper, child]).encode())
        status = _await_end(child, asker)
    except ConnectionError:
        pass
    finally:
        _end_all(child, reaper)
    with contextlib.suppress(ConnectionError):
        code = -signal.SIGKILL if status is None else os.waitstatus_to_exitcode(status)
        asker.send_bytes(b"%d" % code)


def serve(requests: Connection, main: Main) -> None:
    """Fork a process that runs `main` for each `Forked`, until the pipe is closed."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    server = _as_socket(requests)
    requests.close()
    with contextlib.suppress(ConnectionError):
        while handles := socket.recv_fds(server, 1, 4)[1]:
            for handle in handles:
                os.set_inheritable(handle, False)
            _fork(lambda: _keep(main, server, handles))
            for handle in handles:
                os.close(handle)
