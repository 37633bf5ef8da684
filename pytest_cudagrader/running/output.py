"""Collects what a process prints, in bounded memory."""

import os
import threading
from typing import IO

KEPT_BYTES = 4000


class Output:
    """Keeps the start and the end of a stream, and counts the rest."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._lock = threading.Lock()
        self._head = self._tail = b""
        self.size = 0
        self._reader = threading.Thread(target=self._read, args=(stream,), daemon=True)
        self._reader.start()

    def _read(self, stream: IO[bytes]) -> None:
        with stream:
            while chunk := os.read(stream.fileno(), 1 << 16):
                with self._lock:
                    room = KEPT_BYTES - len(self._head)
                    self._head += chunk[:room]
                    self._tail = (self._tail + chunk[room:])[-KEPT_BYTES:]
                    self.size += len(chunk)

    def finish(self) -> None:
        """Once the process has ended. A stray descendant may hold the stream open for ever."""
        self._reader.join(1)

    def take(self) -> str:
        with self._lock:
            left_out = self.size - len(self._head) - len(self._tail)
            gap = f"\n[{left_out:,} bytes left out]\n".encode() if left_out else b""
            text = (self._head + gap + self._tail).decode(errors="replace")
            self._head, self._tail, self.size = b"", b"", 0
        return text
