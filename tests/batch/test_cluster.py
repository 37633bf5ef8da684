"""A batch on a real Dask scheduler, with two workers on loopback."""

import contextlib
import json
import subprocess
import sys

import pytest

from tests.support.classes import LOCAL, SCORES, SOURCES, Batch, all_gone, descendants, wait_for


@pytest.mark.thorough
def test_a_worker_dying_midway_costs_nothing(course, tmp_path):
    batch, contact = Batch(course, *LOCAL), tmp_path / "scheduler.json"
    batch.hand_in(SOURCES | {f"more-{name}": f"{source}\n#" for name, source in SOURCES.items()})
    with contextlib.ExitStack() as stack:

        def start(role, *options):
            common = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *common, *options]
            process = stack.enter_context(
                subprocess.Popen([*command, f"--scheduler-file={contact}"], cwd=tmp_path)
            )
            stack.callback(process.kill)
            return process

        start("scheduler", "--port=0")
        wait_for(lambda: contact.exists() and contact.read_text().endswith("}"))
        workers = [
            start("worker", "--nthreads=1", "--no-nanny", f"--local-directory={tmp_path}")
            for _ in range(2)
        ]
        running = batch.start("--jobs=2", f"--cluster={json.loads(contact.read_text())['address']}")
        stack.callback(running.kill)
        # A worker and its two servers always run there. Any more are at a job.
        wait_for(lambda: batch.results and len(descendants(workers[0])) > 3)
        orphans = descendants(workers[0])
        workers[0].kill()
        assert len(batch.results) < 8
        said = running.communicate()[0]
        assert running.returncode == 0, said
        assert batch.scores == SCORES | {f"more-{name}": score for name, score in SCORES.items()}
        wait_for(lambda: all_gone(orphans) and not descendants(workers[1]))
