"""What every runner offers."""

import queue
import threading
from collections.abc import Callable
from typing import Protocol

from pytest_cudagrader.batch.protocol import Answer, Job

STOPPED = Answer(failure="the batch was stopped")


class Runner(Protocol):
    """Many threads call `answer` at once. `close` ends their jobs, and leaves nothing behind."""

    @property
    def capacity(self) -> int:
        """How many jobs it suits to run at once."""

    def answer(self, job: Job, seconds: float) -> Answer: ...

    def close(self) -> None: ...


def within(seconds: float, converse: Callable[[], Answer]) -> Answer:
    """Keeps our own deadline. If that passes, the caller has to end the worker."""
    heard: queue.Queue[Answer] = queue.Queue()

    def listen() -> None:
        try:
            heard.put(converse())
        except Exception as error:
            heard.put(Answer(failure=f"the worker was lost: {error}"[:500]))

    threading.Thread(target=listen, daemon=True).start()
    try:
        return heard.get(timeout=min(seconds, threading.TIMEOUT_MAX))
    except queue.Empty:
        return Answer(failure=f"the worker gave no answer in {seconds:,.0f} seconds")
