"""nvcc's flags, as Makefiles write them."""

import shlex
from pathlib import Path

import pytest

from pytest_cudagrader.submission.cuda_cpp.flags import Flags, read_flags
from pytest_cudagrader.system.errors import GraderError
from tests.support.programs import needs_nvcc

pytestmark = needs_nvcc
FOLDER = Path("/course")
SORTED = {
    "-lineinfo -link -lib -lto -dlto -G -g -c -o lab -MMD -MF lab.d --keep -t4": Flags(),
    "-arch sm_20 -code=sm_21 -gencode arch=compute_30,code=sm_30 -ccbin /usr/bin/g++-4.5": Flags(),
    "--gpu-architecture compute_35 --generate-code=arch=compute_52,code=[sm_52] -Xptxas -v": Flags(),
    "-ldl -l m --library rt,z --library=curl -lcudart -lcublas -lnvToolsExt": Flags(
        libraries=["dl", "m", "rt", "z", "curl"]
    ),
    "-L lib -L/opt -Xlinker -rpath,/opt,-lgomp": Flags(
        libraries=["gomp"], library_folders=[FOLDER / "lib", Path("/opt")]
    ),
    "-O3 -D TILE=16 -DN -use_fast_math -maxrregcount 32": Flags(
        shlex.split(
            "--optimize 3 --define-macro TILE=16 --define-macro N --use_fast_math --maxrregcount 32"
        )
    ),
    "-Xcompiler -lm -Xcompiler -G": Flags(
        ["--compiler-options", "-lm", "--compiler-options", "-G"]
    ),
    "-Xcompiler '-Wall -fsanitize=address' -Xcompiler=-pg": Flags(["--compiler-options", "-Wall"]),
    "-Ia,b -include first.h": Flags(
        ["--include-path", "a,b", "--pre-include", "first.h"],
        include_folders=[FOLDER / "a", FOLDER / "b"],
        pre_included=["first.h"],
    ),
    "-std=c++0x": Flags(standard="c++11"),
    "--std c++14": Flags(standard="c++14"),
    "-std=c++20": Flags(["--std", "c++20"]),
    "-dc": Flags(is_relocatable=True),
    "-rdc=false -x cu": Flags(["--x", "cu"], is_all_cuda=True),
    "--no-such-flag": Flags(["--no-such-flag"]),
}


@pytest.mark.parametrize("line", SORTED)
def test_each_flag_goes_where_nvcc_would_send_it(line):
    assert read_flags(shlex.split(line), FOLDER) == SORTED[line]


def test_an_options_file_is_read(tmp_path):
    (tmp_path / "options").write_text("-arch=sm_20\n-lm")
    assert read_flags(["-optf", "options"], tmp_path) == Flags(libraries=["m"])


def test_a_flag_without_its_value_is_named():
    with pytest.raises(GraderError, match="-arch lacks its value"):
        read_flags(["-O3", "-arch"], FOLDER)
