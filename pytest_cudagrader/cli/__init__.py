"""The `cudagrader` command."""

from pytest_cudagrader.system.spawners.fresh import stop_openblas_spinning


def main() -> None:
    stop_openblas_spinning()
    from pytest_cudagrader.cli.app import run

    run()
