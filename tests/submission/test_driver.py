"""The same stream, copy and error cases give the same result through every API."""

import sys

import pytest

from pytest_cudagrader.submission.driver.context import LOG_SWITCH
from pytest_cudagrader.system.front_ends import usual_front_end
from tests.support.course import cudagrader
from tests.support.driver_cases import CASES, HOST_RACE, STREAM_RACE, cpp_program, python_program
from tests.support.programs import Programs, needs_nvcc, run_cpp


def check(case, result):
    found = (*result.trace.findings, *result.trace.notes, *result.errors)
    assert {finding.symptom for finding in found} == set(case.symptoms.split())
    if case.symptoms not in (HOST_RACE, STREAM_RACE):
        codes = [line for line in result.output.splitlines() if line.isdigit()]
        assert codes == case.printed.split()


@pytest.fixture(scope="module")
def cpp_source(tmp_path_factory):
    (path := tmp_path_factory.mktemp("driver") / "cases.cu").write_text(cpp_program())
    return path


@pytest.fixture(scope="module", params=["emulator", "simulator"])
def programs(request, tmp_path_factory):
    with Programs(tmp_path_factory.mktemp("driver"), usual_front_end(request.param)) as programs:
        yield programs


@needs_nvcc
@pytest.mark.parametrize("name", CASES)
def test_through_the_runtime_api(cpp_source, name):
    check(CASES[name], run_cpp(cpp_source, name))


@pytest.mark.parametrize("name", CASES)
def test_through_numba(programs, name):
    if CASES[name].needs_device and not programs.front_end.has_device:
        pytest.skip("the simulator has no device")
    check(CASES[name], programs.run(python_program(CASES[name])))


@pytest.mark.skipif(sys.platform != "linux", reason="the empty driver is an ELF file")
def test_a_call_that_bypasses_the_shim_is_refused_every_time(tmp_path):
    with Programs(tmp_path) as programs:
        result = programs.run(
            "from contextlib import suppress\nfrom cuda.bindings import driver\n"
            "from cuda.core import ObjectCode\n"
            "for _ in range(3):\n"
            "    with suppress(Exception): repr(ObjectCode.from_cubin(b'no machine code'))\n"
            "driver.cuInit(0)\n"
        )
    assert [error.symptom for error in result.errors] == ["needs-real-driver"]
    assert not result.trace.findings


def test_a_switch_logs_each_request_and_reply(tmp_path, monkeypatch):
    (tmp_path / "small.py").write_text("from numba import cuda\ncuda.device_array(3)\n")
    monkeypatch.setenv(LOG_SWITCH, "1")
    log = cudagrader(tmp_path, "profile", "--backend=emulator", "small.py").stderr
    request, reply = [line for line in log.splitlines() if line.startswith("driver ")][:2]
    assert request.startswith("driver > Allocate") and '"size":24' in request
    assert reply.startswith('driver < Reply {"address":')
