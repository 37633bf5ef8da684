"""Loads the compiled runtime, building it first if this machine has no copy yet."""

import contextlib
import ctypes
import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np
import platformdirs

from pytest_cudagrader.emulator.runtime import layout
from pytest_cudagrader.errors import GraderError

CALLED_BY_KERNELS = ("cudagrader_request", "cudagrader_execute", "cudagrader_use_undefined")
DIGEST_BYTES = 32
BUILDING = "Building the emulator for this machine. This happens once, and takes a moment."
# What nearly every x86 processor has. Built for that, one runtime serves an image on any machine.
COMMON_CPU, COMMON_FEATURES = "x86-64-v3", {"+avx2", "+bmi", "+bmi2", "+fma", "+lzcnt", "+movbe"}


def _features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:
        return ""


def _processor(portable: bool) -> tuple[str, str]:
    if portable and COMMON_FEATURES.issubset(_features().split(",")):
        return COMMON_CPU, ""
    return llvm.get_host_cpu_name(), _features()


def target_machine(optimisation: int, portable: bool = False) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        *_processor(portable), optimisation, codemodel="jitdefault", jit=True
    )


def _cache_file() -> Path:
    digest = hashlib.sha256(f"{llvmlite.__version__}{sys.platform}{_processor(True)}".encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    folder = os.environ.get("CUDAGRADER_CACHE") or platformdirs.user_cache_dir("cudagrader")
    return Path(folder, f"runtime-{digest.hexdigest()[:24]}.bin")


def _build() -> bytes:
    # Optimising once, after linking, is quicker than numba's optimising at every call level.
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    done = subprocess.run(
        [sys.executable, "-P", "-m", f"{__package__}.build"],
        env=environment | {"NUMBA_OPT": "0"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if done.returncode:
        detail = done.stderr.decode(errors="replace").strip()[-1500:]
        raise GraderError(f"the emulator could not be built for this machine: {detail}")
    return done.stdout


def _object_code(announce_build: Callable[[], None]) -> bytes:
    path = _cache_file()
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[DIGEST_BYTES:]).digest() == stored[:DIGEST_BYTES]:
            return stored[DIGEST_BYTES:]
    announce_build()
    code = _build()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(hashlib.sha256(code).digest() + code)
            draft.replace(path)
    return code


class Runtime:
    def __init__(self, announce_build: Callable[[], None]) -> None:
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(0))
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(_object_code(announce_build)))
        self._engine.finalize_object()
        for name in CALLED_BY_KERNELS:
            llvm.add_symbol(name, self._engine.get_function_address(name))
        prototype = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)
        self._run = prototype(self._engine.get_function_address("cudagrader_run"))
        self._price = prototype(self._engine.get_function_address("cudagrader_price"))

    def price(
        self, addresses: Sequence[int | None], width: int, memory: int, action: int
    ) -> tuple[int, int]:
        """What one request costs, and the least that it could. None stands for an idle lane."""
        warp, site = np.zeros(1, layout.WARP), np.zeros(1, layout.SITE)
        warp["address"][0, : len(addresses)] = [address or 0 for address in addresses]
        site["priced_size"], site["memory"], site["action"] = width, memory, action
        lanes = sum(1 << lane for lane, address in enumerate(addresses) if address is not None)
        needed, cost = divmod(self._price(warp.ctypes.data, site.ctypes.data, lanes), 256)
        return cost, needed

    def run(self, launch_address: int) -> None:
        self._run(launch_address, 0, 0)


_loaded: list[Runtime] = []


def load_runtime(
    announce_build: Callable[[], None] = lambda: print(BUILDING, file=sys.stderr),
) -> Runtime:
    """A process has one, which its forks inherit."""
    if not _loaded:
        _loaded.append(Runtime(announce_build))
    return _loaded[0]
