import os

import pytest

from pytest_cudagrader.emulator.runtime.library import load_runtime
from pytest_cudagrader.starting.warm import WarmStarter

pytest.register_assert_rewrite("tests.support")

from tests.support.course import Course  # noqa: E402
from tests.support.grades import sample_grades  # noqa: E402
from tests.support.programs import Programs  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def _emulator_is_built():
    """So that no test sees the notice about building it."""
    load_runtime()


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    with Programs(tmp_path_factory.mktemp("programs")) as runner:
        yield runner


@pytest.fixture(scope="session")
def starter():
    with WarmStarter() as warm:
        yield warm


@pytest.fixture(scope="session")
def grades(tmp_path_factory, starter):
    return sample_grades(tmp_path_factory.mktemp("grades"), starter)


@pytest.fixture
def course(tmp_path):
    return Course(tmp_path / "cours d'été")


@pytest.fixture(autouse=True)
def _inner_runs_have_default_options(monkeypatch):
    for name in list(os.environ):
        if name == "PYTEST_ADDOPTS" or name.startswith("GITHUB_"):
            monkeypatch.delenv(name)
