"""Installs the shim in each Python process that a profiled script starts."""

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any


class ShimOnImport:
    """An import hook that installs the shim once numba.cuda, not its simulator, is imported."""

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name != "numba.cuda":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        execute = spec.loader.exec_module

        def execute_and_install(module: Any) -> None:
            execute(module)
            if not module.config.ENABLE_CUDASIM:
                from pytest_cudagrader.submission.numba_cuda import child_processes

                child_processes.install_shim()

        spec.loader.exec_module = execute_and_install
        return spec  # type: ignore[no-any-return]


def run_hidden_sitecustomize() -> None:
    """Run the environment's own `sitecustomize`, which this file shadows."""
    others = [path for path in sys.path if path != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


sys.meta_path.insert(0, ShimOnImport())
run_hidden_sitecustomize()
