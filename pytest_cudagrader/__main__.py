"""`python -m pytest_cudagrader` is `cudagrader`."""

from pytest_cudagrader.cli import main

main()
