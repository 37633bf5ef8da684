"""The `cudagrader` command."""

from pytest_cudagrader.system.spawners.fresh import calm_numpy


def main() -> None:
    calm_numpy()
    from pytest_cudagrader.cli.app import run

    run()
