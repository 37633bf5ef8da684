"""Connections over named pipes in a folder, for the sandbox, which allows no sockets.

A client makes a pipe for each direction, and writes their name to the listener's pipe.
"""

import os
import secrets
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import cast

LISTENER = "listener"


class Duplex:
    """Two one-way pipes, with the methods of a `Connection` that a `Channel` uses."""

    def __init__(self, reading: int, writing: int) -> None:
        self._ends = Connection(reading, writable=False), Connection(writing, readable=False)
        self.recv_bytes, self.send_bytes = self._ends[0].recv_bytes, self._ends[1].send_bytes

    def close(self) -> None:
        for end in self._ends:
            end.close()


def announce(folder: Path, purpose: str, name: str = "") -> None:
    """Send a line to the listener. A write as short as this is atomic (pipe(7))."""
    with open(folder / LISTENER, "wb", buffering=0) as listener:
        listener.write(f"{purpose} {name}\n".encode())


def connect(folder: Path, purpose: str) -> Connection:
    name = f"{os.getpid()}-{secrets.token_hex(4)}"
    while (folder / f"{name}.up").exists():  # In grading, random numbers repeat.
        name += "0"
    for direction in ("up", "down"):
        os.mkfifo(folder / f"{name}.{direction}")
    announce(folder, purpose, name)
    # Each open waits for the other side's, so both sides open the two in the same order.
    writing = os.open(folder / f"{name}.up", os.O_WRONLY)
    return cast(Connection, Duplex(os.open(folder / f"{name}.down", os.O_RDONLY), writing))


def accept(folder: Path, name: str) -> Connection:
    reading = os.open(folder / f"{name}.up", os.O_RDONLY)
    return cast(Connection, Duplex(reading, os.open(folder / f"{name}.down", os.O_WRONLY)))


def listen(folder: Path) -> Iterator[tuple[str, str]]:
    """Make the listener's pipe, and return the endless stream of purposes and names from it."""
    os.mkfifo(folder / LISTENER)
    # With a writer of its own, the pipe does not end when a client closes it.
    lines = open(os.open(folder / LISTENER, os.O_RDWR), errors="replace")  # noqa: SIM115
    return (line.strip().partition(" ")[::2] for line in lines)
