"""Python runs this as it starts, in each process of a command that has an emulated GPU."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys


def run_hidden_sitecustomize() -> None:
    """Run the environment's own `sitecustomize`, which this file shadows."""
    others = [path for path in sys.path if path != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


importlib.import_module("cudagrader_startup").install()
run_hidden_sitecustomize()
