"""A suite that was written for a GPU. It builds a library, and shares numba's arrays with it."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numba import cuda


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    built, source = tmp_path_factory.mktemp("built") / "scale.so", Path(__file__).with_name("scale.cu")
    subprocess.run(["nvcc", "-shared", "-Xcompiler", "-fPIC", source, "-o", built], check=True)
    return ctypes.CDLL(str(built))


def scale(library, threads):
    values = cuda.to_device(np.ones(32, np.float32))
    address = ctypes.c_void_p(values.__cuda_array_interface__["data"][0])
    assert library.scale_on_device(address, threads) == 0
    assert (values.copy_to_host() == 2).all()


def test_null_pointer(library):
    assert library.scale_on_device(None, 1) == 700


def test_overrun(library):
    scale(library, 33)


def test_unsupported(library):
    assert library.use_two_gpus() == 801


def test_right(library):
    scale(library, 32)
