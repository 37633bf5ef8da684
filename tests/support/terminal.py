"""A stream that passes for a terminal, and on which a test can wait for text."""

import io
import threading


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self._written = threading.Condition()

    def isatty(self):
        return True

    def flush(self):
        with self._written:
            self._written.notify_all()

    def await_text(self, text):
        with self._written:
            assert self._written.wait_for(lambda: text in self.getvalue(), 60)
