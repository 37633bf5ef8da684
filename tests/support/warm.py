"""Lets the tests' own pytest runs fork from one pair of warm servers, to spare importing numba.

As a plugin (`-p warm`), this is the side that borrows them.
"""

import atexit
import os
from functools import cache
from multiprocessing.connection import Connection

from pytest_cudagrader.system.front_ends import usual_front_end
from pytest_cudagrader.system.spawners import fresh
from pytest_cudagrader.system.spawners.warm import WarmSpawner

# A submission's server, and a device's.
SERVED = usual_front_end("emulator"), None


@cache
def shared_spawner():
    spawner = WarmSpawner()
    atexit.register(spawner.close)
    return spawner


def lending():
    """The arguments for pytest, and the options for its process."""
    handles = [shared_spawner()._server(front_end).fileno() for front_end in SERVED]
    path = os.pathsep.join(filter(None, [os.path.dirname(__file__), os.environ.get("PYTHONPATH")]))
    settings = {"WARM_SERVERS": " ".join(map(str, handles)), "PYTHONPATH": path}
    return ["-p", "warm"], {"pass_fds": handles, "env": os.environ | settings}


class Borrower(WarmSpawner):
    def __init__(self, *_, **__):
        super().__init__()

    def _server(self, front_end):
        if front_end not in SERVED:
            return super()._server(front_end)
        return Connection(os.dup(int(os.environ["WARM_SERVERS"].split()[SERVED.index(front_end)])))


if __name__ == "warm":
    fresh.Spawner = Borrower
