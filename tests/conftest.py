import pytest

from pytest_cudagrader.emulator.runtime.library import load_runtime

pytest.register_assert_rewrite("tests.support")

from tests.support.course import Course  # noqa: E402
from tests.support.programs import Programs  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def _emulator_is_built():
    """So that no test sees the notice about building it."""
    load_runtime()


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    with Programs(tmp_path_factory.mktemp("programs")) as runner:
        yield runner


@pytest.fixture
def course(tmp_path):
    return Course(tmp_path / "cours d'été")


@pytest.fixture(autouse=True)
def _inner_runs_have_default_options(monkeypatch):
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
