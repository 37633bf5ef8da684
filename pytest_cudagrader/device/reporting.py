"""Sends a device's events to the grader, and tells it how far a long launch has got."""

import threading
import time
from collections.abc import Callable

from pytest_cudagrader.records.pipes.device_protocol import KEPT_LAUNCHES, Allowance, Event
from pytest_cudagrader.records.pipes.wire import Channel
from pytest_cudagrader.records.trace import Launch

TICK_SECONDS = 0.25


class Reporter:
    """Sends each launch's record once, and after that only its number. Any thread may send."""

    def __init__(self, grader: Channel[Allowance]) -> None:
        self._grader, self._turn = grader, threading.Lock()
        # By `id`. Holding a record keeps its id from being given to another.
        self._sent: dict[int, tuple[int, Launch]] = {}

    def _shortened(self, event: Event, launch: Launch) -> Event:
        if known := self._sent.get(id(launch)):
            return Event(number=known[0], turn=event.turn, findings=event.findings)
        if len(self._sent) == KEPT_LAUNCHES:
            self._sent.clear()
        number, _ = self._sent[id(launch)] = len(self._sent), launch
        return event.model_copy(update={"number": number})

    def send(self, event: Event) -> None:
        with self._turn:
            event = self._shortened(event, event.launch) if event.launch else event
            self._grader.send(*event.detached())

    def keep_telling(self, progress: Callable[[], tuple[int, int] | None]) -> None:
        while True:
            time.sleep(TICK_SECONDS)
            if blocks := progress():
                self.send(Event(blocks=blocks))
