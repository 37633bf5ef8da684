"""A runner's settings as plain data, to make the runner here or on a cluster's node."""

from pathlib import Path
from typing import Literal

from pytest_cudagrader.batch.runners.base import Runner
from pytest_cudagrader.batch.runners.local import LocalRunner
from pytest_cudagrader.grader.course.config import Limits
from pytest_cudagrader.records.pipes.wire import Message
from pytest_cudagrader.system.spawners.warm import hides_files

PROTECTIONS = {
    "namespaces": "it sees only the system and Python, read-only, and no other process",
    "user": "it runs as an unprivileged user of its own",
    "landlock": "it can read only the system and Python, and write only its own folder",
    "seccomp": "it has no network",
}


class RunnerSettings(Message):
    """The kind of runner to use, and its settings.

    `scope` identifies the batch. Docker's image is built from the image `base`, the requirement
    lines in `pins`, and any `wheels`.
    """

    kind: Literal["docker", "local"]
    scope: str
    limits: Limits
    pins: list[str]
    base: str | None = None
    wheels: Path | None = None
    gpus: str | None = None

    def open(self) -> Runner:
        if self.kind == "local":
            return LocalRunner()
        from pytest_cudagrader.batch.runners.containers import DockerRunner

        return DockerRunner(self)

    def isolation(self, layers: tuple[str, ...]) -> str:
        """Tells the instructor how a worker with these sandbox layers confines a submission."""
        protections = [f"{PROTECTIONS[layer]} ({layer})" for layer in layers]
        if self.kind == "docker":
            protections.insert(0, "it gets a fresh, read-only container without a network")
        elif not hides_files(layers):
            reach = "every file that all users can" if "user" in layers else "and change YOUR FILES"
            protections.append(f"it CAN READ {reach}, so grade only work that you trust")
        return f"Isolation of each submission: {'; '.join(protections)}."
