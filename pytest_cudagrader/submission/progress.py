"""Tells the grader, during a job, what this process is doing."""

from collections.abc import Callable

from pytest_cudagrader.records.pipes.submission_protocol import Compiling, StatementStarted


class Progress:
    """`report` does nothing until the process is serving a grader."""

    def __init__(self) -> None:
        self.report: Callable[[Compiling | StatementStarted], None] = lambda _: None


PROGRESS = Progress()
