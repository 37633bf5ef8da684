"""Forks each process from a server that has imported numba once, and confines it if asked to."""

import json
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from pytest_cudagrader.system import limits
from pytest_cudagrader.system.errors import ServerEnded, UsageError
from pytest_cudagrader.system.front_ends import CHOICE, FrontEndTraits, usual_front_end
from pytest_cudagrader.system.processes import CAN_FORK, Interpreter
from pytest_cudagrader.system.resources import PACKAGE
from pytest_cudagrader.system.spawners.fresh import (
    GRADING_SETTINGS,
    Spawner,
    Started,
    room_of,
)
from pytest_cudagrader.system.spawners.output import Output

if CAN_FORK:
    from pytest_cudagrader.system.fork_server import Forked
    from pytest_cudagrader.system.sandbox import Cell

# In the order in which they are tried. See docs/security.md.
LAYERS = ("namespaces", "user", "landlock", "seccomp")
# All that a confined process learns of the instructor's environment.
SHOWN_SETTINGS = (
    *("PATH", "HOME", "LANG", "LC_", "LD_LIBRARY_PATH", "PYTHON", "XDG_CACHE_HOME", "NUMBA_"),
    *("CUDA_", "NVIDIA_", "CUDAGRADER_CACHE", CHOICE, *GRADING_SETTINGS),
)


def hides_files(layers: Sequence[str]) -> bool:
    """Whether these layers keep a process from the course's files, which makes them a sandbox."""
    return "namespaces" in layers or "landlock" in layers


def require_sandbox(layers: Sequence[str]) -> None:
    """Refuse to run someone else's work with the course's secrets, unless the layers hide them."""
    if not hides_files(layers):
        raise UsageError(
            "this machine has no sandbox, so a submission could read the solutions, the hidden "
            "cases and the seed, and change your files. Use Linux 5.13 or newer, or cudagrader "
            "batch with Docker. If you trust the work, add --no-sandbox"
        )


class WarmSpawner(Spawner):
    """Starts processes by forking. Threads may share it.

    Where there is no fork, it starts new interpreters and confines none. The servers for the
    `backend`'s usual front end start at once, and any other on first use. Of the layers in
    `confine`, `layers` has those that work here. No process sees what is `hidden`. A `rehearsal`
    compiles a kernel first, which pays from the second submission on. See `Spawner` for the rest.
    """

    def __init__(
        self,
        backend: str = "emulator",
        confine: Sequence[str] = (),
        hidden: Iterable[Path] = (),
        rehearsal: bool = True,
        interactive: bool = False,
        keeps_all_output: bool = False,
    ) -> None:
        super().__init__(interactive, keeps_all_output=keeps_all_output)
        self._confine, self._hidden = tuple(confine), tuple(map(str, hidden))
        self._rehearsal = rehearsal
        self._servers: dict[str | None, tuple[Interpreter, Connection]] = {}
        self._turn = threading.Lock()
        self.layers: tuple[str, ...] = ()
        if CAN_FORK:
            self._stage = self.enter_context(tempfile.TemporaryDirectory(prefix="cudagrader-"))
            self._server(front_end := usual_front_end(backend))
            if front_end.has_device:
                self._server(None)

    def prepare(self, front_end: FrontEndTraits) -> None:
        if not CAN_FORK:
            super().prepare(front_end)

    def _server(self, front_end: FrontEndTraits | None) -> Connection:
        """The pipe to a front end's server, or the device's, started anew if it has ended."""
        name = front_end.name if front_end else None
        with self._turn:
            if name not in self._servers or self._servers[name][0].wait(0) is not None:
                self._servers[name] = self._start_server(front_end)
            return self._servers[name][1]

    def _start_server(self, front_end: FrontEndTraits | None) -> tuple[Interpreter, Connection]:
        ours, theirs = Pipe()
        environment = self.environment(front_end)
        if self._confine:
            shown = (*SHOWN_SETTINGS, *(front_end.settings if front_end else ()))
            environment = {k: v for k, v in environment.items() if k.startswith(shown)}
        # In a session of its own, a process can use the terminal but cannot type into it
        # (TIOCSTI in ioctl_tty(2)).
        streams = None if self._has_terminal(front_end) else subprocess.DEVNULL
        server = Interpreter(
            f"{__package__}.server",
            [theirs],
            own_group=True,
            env=environment,
            cwd=PACKAGE,
            stdin=streams,
            stdout=streams,
        )
        self.callback(server.stop)
        self.callback(ours.close)
        to_try = self._confine if front_end else ()
        try:
            terms = room_of(front_end), self._rehearsal, to_try, self._stage
            ours.send_bytes(json.dumps(terms).encode())
            if to_try:
                self.layers = tuple(json.loads(ours.recv_bytes()))
        except (EOFError, OSError):
            raise ServerEnded from None
        return server, ours

    def start_one(
        self,
        front_end: FrontEndTraits | None,
        link: Connection,
        folder: Path | None = None,
        on_gpu: bool = False,
    ) -> Started:
        if not CAN_FORK:
            return super().start_one(front_end, link, folder, on_gpu)
        (ours, theirs), server = Pipe(), self._server(front_end)
        output = None if self._has_terminal(front_end) else Output(self._kept_bytes)
        # NVIDIA's driver needs the card's device files and sockets.
        confined = self._confine and not on_gpu
        threads = front_end.threads if front_end else limits.THREADS
        cell = Cell(self.layers, self._stage, str(folder or ""), self._hidden, threads)
        try:
            descriptor = output.descriptor if output else None
            process = Forked(server, [theirs, link], descriptor, cell if confined else None)
        except BaseException:
            if output:
                output.close()
            raise
        return Started(process, ours, output)
