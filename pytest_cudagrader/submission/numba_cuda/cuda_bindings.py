"""Makes each driver call that bypasses the shim fail with `FunctionNotFoundError`.

cuda-bindings looks up all of the driver's functions on its first call, under a lock. If there is no
driver, cuda.core can leave that lock held, and the next call hangs. If there is one, the call would
reach a real GPU. On Linux, cuda-bindings is therefore given a library in which it finds no function.
"""

import ctypes
import struct
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

from pytest_cudagrader.submission.driver.errors import Code

LOOKUP = b"cuGetProcAddress_v2"
FINDS_NOTHING = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: Code.NOT_FOUND)
# Constants of the ELF format, from elf.h.
ET_DYN, PT_LOAD, PT_DYNAMIC, PT_GNU_STACK, READ_WRITE = 3, 1, 2, 0x6474E551, 6
DT_HASH, DT_STRTAB, DT_SYMTAB, GLOBAL_FUNCTION, SHN_ABS = 4, 5, 6, 0x12, 0xFFF1


def _library(name: bytes, address: int) -> bytes:
    """A 64-bit shared library with no code, whose one symbol has an absolute address."""
    with open(sys.executable, "rb") as python:
        machine = python.read(20)[18:]
    symbols = bytes(24) + struct.pack("=IBxHQQ", 1, GLOBAL_FUNCTION, SHN_ABS, address, 0)
    hashes = struct.pack("=5I", 1, 2, 1, 0, 0)  # One bucket, which holds symbol 1.
    dynamic_at = 64 + 3 * 56
    symbols_at = dynamic_at + 64
    names_at = (hashes_at := symbols_at + len(symbols)) + len(hashes)
    size = names_at + len(name) + 2
    header = b"\x7fELF\2\1\1".ljust(16, b"\0")
    header += struct.pack("=H2sIQQQI6H", ET_DYN, machine, 1, 0, 64, 0, 0, 64, 56, 3, 0, 0, 0)
    for kind, start, length in (
        (PT_LOAD, 0, size),
        (PT_DYNAMIC, dynamic_at, 64),
        (PT_GNU_STACK, 0, 0),
    ):
        header += struct.pack("=II6Q", kind, READ_WRITE, *[start] * 3, length, length, 1 << 16)
    dynamic = struct.pack(
        "=8Q", DT_HASH, hashes_at, DT_STRTAB, names_at, DT_SYMTAB, symbols_at, 0, 0
    )
    return header + dynamic + symbols + hashes + b"\0" + name + b"\0"


def _load_empty_driver(_: str) -> SimpleNamespace:
    """Replace cuda.pathfinder's `load_nvidia_dynamic_lib`."""
    with tempfile.TemporaryDirectory() as folder:
        address = ctypes.cast(FINDS_NOTHING, ctypes.c_void_p).value or 0
        (path := Path(folder, "empty_driver.so")).write_bytes(_library(LOOKUP, address))
        return SimpleNamespace(_handle_uint=ctypes.CDLL(str(path))._handle)


def refuse_direct_calls() -> None:
    # The module that loads the driver has had two names.
    for name in "cuda.bindings._internal.driver", "cuda.bindings._bindings.cydriver":
        if sys.platform == "linux" and name in sys.modules:
            vars(sys.modules[name])["load_nvidia_dynamic_lib"] = _load_empty_driver
