"""A pytest plugin for a graded command: it runs one test at a time, when the grader asks for it.

Each test is then a case, with its own trace and its own limits.
"""

import os
import zlib
from collections.abc import Generator
from typing import Literal

import pytest

from pytest_cudagrader.records.pipes import fifos
from pytest_cudagrader.records.pipes.submission_protocol import CommandStep, Outcome
from pytest_cudagrader.records.pipes.wire import Channel
from pytest_cudagrader.submission.commands import process_gpu


class TestServer:
    def __init__(self) -> None:
        self._reports: list[pytest.TestReport | pytest.CollectReport] = []

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._reports += [report] if report.failed else []

    def pytest_exception_interact(self, call: pytest.CallInfo[object]) -> None:
        if call.excinfo:
            process_gpu.report_if_ours(call.excinfo.value)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self) -> tuple[str, str, str]:
        """Print no dot or letter, which would be taken for the student's output."""
        return "", "", ""

    def _printed(self) -> bytes:
        """What the reports so far have captured, and then their failures."""
        reports, self._reports = self._reports, []
        texts = [own for last in reports[-1:] for own in (last.capstdout, last.capstderr)]
        texts += [report.longreprtext for report in reports if report.failed]
        return "\n".join(filter(None, texts)).encode(errors="replace")

    def _run(self, item: pytest.Item, following: pytest.Item | None) -> Outcome:
        process_gpu.forget_errors()
        process_gpu.startup_module().fix_random_seeds(zlib.crc32(item.nodeid.encode()))
        item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        outcomes = {report.outcome for report in self._reports}
        worst: tuple[Literal["failed", "skipped"], ...] = "failed", "skipped"
        return Outcome(verdict=next((own for own in worst if own in outcomes), "passed"))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        pipe = fifos.connect(process_gpu.rendezvous().folder, "tests")
        grader: Channel[CommandStep] = Channel(pipe, CommandStep)
        items = {item.nodeid: item for item in session.items}
        following = dict(zip(items, session.items[1:], strict=False))
        grader.send(Outcome(tests=tuple(items)), self._printed())
        while name := grader.receive()[0].test:
            grader.send(self._run(items[name], following.get(name)), self._printed())
        return True


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    """Keep the tests in this process, whatever xdist was asked for, and keep tracebacks short."""
    vars(config.option).update(
        numprocesses=0, dist="no", tx=[], maxfail=0, tbstyle="short", color="no", verbose=-1
    )
    # A pytest that a test starts is left alone.
    os.environ.pop("PYTEST_PLUGINS", None)
    config.pluginmanager.register(TestServer())
    return (yield)
