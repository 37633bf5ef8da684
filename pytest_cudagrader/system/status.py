"""Shows a progress line on a terminal, once work has taken more than a moment."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from pytest_cudagrader.system.text import harmless

QUIET_SECONDS, TICK_SECONDS = 2.0, 0.25
# Saves the cursor, writes from a column to the end of its line, and goes back (ECMA-48, and DEC's).
AT_COLUMN = "\x1b7\x1b[{column}G\x1b[K{text}\x1b8"


class Status:
    """The current `step` of the work, and its `detail`.

    They are right-aligned on the cursor's line, since a profiled program prints on the left. They
    are written only when they change, so that they do not disturb a prompt or a debugger.
    """

    def __init__(self) -> None:
        self.step = self.detail = ""

    def begin(self, step: str) -> None:
        self.step, self.detail = step, ""

    def show_launches(self, done: int, blocks: tuple[int, int] | None) -> None:
        """`blocks` has the number that a running launch has begun, and their total."""
        if blocks:
            self.detail = f"launch {done + 1:,}, block {blocks[0]:,} of {blocks[1]:,}"
        elif done:
            self.detail = f"launch {done:,} done"

    def _keep_showing(self, terminal: TextIO, done: threading.Event) -> None:
        shown, has_ended = "", done.wait(QUIET_SECONDS)
        while shown or not has_ended:
            width = shutil.get_terminal_size().columns - 1
            text = "" if has_ended else ": ".join(filter(None, (self.step, self.detail)))
            if (text := " ".join(harmless(text).split())[-width:]) != shown:
                columns = max(len(text), len(shown))
                terminal.write(
                    AT_COLUMN.format(column=width - columns + 1, text=text and text.rjust(columns))
                )
                terminal.flush()
            shown, has_ended = text, done.wait(TICK_SECONDS)

    @contextmanager
    def shown_on(self, terminal: TextIO) -> Iterator[None]:
        """Show the status during the block, and then erase it. Does nothing without a terminal."""
        self.begin("")
        if not terminal.isatty():
            yield
            return
        done = threading.Event()
        writer = threading.Thread(target=self._keep_showing, args=(terminal, done), daemon=True)
        writer.start()
        try:
            yield
        finally:
            done.set()
            writer.join()


STATUS = Status()
