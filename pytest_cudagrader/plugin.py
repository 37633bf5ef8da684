"""The pytest entry point. It is imported by every pytest run, so it imports nothing of weight."""

import pytest

OPTIONS = {
    "--assignment": (
        "NAME",
        "grade this assignment in place of running tests; with -h, list the options for that",
    ),
    "--submission": ("DIR", "the folder to grade (default: assignments/NAME)"),
    "--backend": ("BACKEND", "auto (the default), gpu, emulator or simulator"),
    "--grade-json": ("FILE", "write the grade to this file"),
}


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> None:
    # The options exist only when asked for: other projects have a --backend of their own.
    given = {argument.partition("=")[0] for argument in args}
    if "--assignment" in given:
        early_config.known_args_namespace.noconftest = True
        _add_options(parser, *OPTIONS)
    elif given & {"-h", "--help"}:
        _add_options(parser, "--assignment")


def _add_options(parser: pytest.Parser, *names: str) -> None:
    group = parser.getgroup("cudagrader", "grading CUDA assignments")
    for name in names:
        metavar, text = OPTIONS[name]
        destination = "cudagrader_" + name[2:].replace("-", "_")
        group.addoption(name, metavar=metavar, help=text, dest=destination)


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("cudagrader_assignment", None) is not None:
        from pytest_cudagrader.pytest_session import GradingSession

        config.pluginmanager.register(GradingSession(config), "cudagrader-session")
