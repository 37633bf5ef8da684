"""A front end, or a Python GPU library, is added with new files and one line of the registry."""

import json
import shutil

from pytest_cudagrader.grader.sources.snapshot import write_files
from pytest_cudagrader.system.resources import PACKAGE
from tests.support.course import run
from tests.support.programs import DATA

DOUBLE = """.version 8.0\n.target sm_80\n.address_size 64\n.file 1 "double.asm"
.visible .entry double(.param .u64 x, .param .u64 y) { .reg .b64 a, b, i; .reg .b32 v;
ld.param.u64 a, [x]; ld.param.u64 b, [y]; mov.u32 v, %tid.x; mul.wide.u32 i, v, 4;
.loc 1 8 1
add.u64 a, a, i; add.u64 b, b, i; ld.global.u32 v, [a]; add.u32 v, v, v; st.global.u32 [b], v; ret; }
"""
CASES = """from pytest_cudagrader import Case, Task
def task(entry, *sizes):
    launch = (1, 32) if entry == "kernel" else None
    cases = [Case(str(n), lambda r, n=n: (r.integers(1, 999, n, "i4"),), launch=launch) for n in sizes]
    return Task(lambda x: 2 * x, cases, entry=entry)
"""
PTX_COURSE = {
    "grader.toml": """format = 1
[assignments.P]
file = "double.asm"
tasks.double.correctness = { points = 6 }
tasks.double.sanitizer = { points = 2 }
tasks.absent.correctness = { points = 1 }
""",
    "assignments/P/cases.py": CASES
    + 'TASKS = {name: task("kernel", 32, 31) for name in ("double", "absent")}',
    "assignments/P/double.asm": DOUBLE,
}
MIXED_COURSE = {
    "grader.toml": """format = 1
[assignments.P]
file = "mixed.py"
tasks.toy_kernel.correctness = { points = 1 }
tasks.toy_launcher.correctness = { points = 2 }
tasks.numba_kernel.correctness = { points = 4 }
tasks.wrong_launcher.correctness = { points = 8 }
""",
    "assignments/P/cases.py": CASES
    + 'names = "toy_kernel", "toy_launcher", "numba_kernel", "wrong_launcher"\n'
    + 'TASKS = {name: task(name.split("_")[1], 32) for name in names}',
    "assignments/P/mixed.py": f"""import importlib.util
assert importlib.util.find_spec("toygpu")
import toygpu
from numba import cuda
def toy_launcher(x, out): toy_kernel(x, out, threads=32)
def wrong_launcher(x, out): toy_kernel(x, out, threads=64 / 2)
toy_kernel = toygpu.Kernel("double", {DOUBLE!r})
@cuda.jit
def numba_kernel(x, out): out[cuda.grid(1)] = 2 * x[cuda.grid(1)]
""",
}


def grade_with(tmp_path, monkeypatch, course, added, opening, row):
    """Grade with a copy of the package that has the `added` data files, and `row` in its registry."""
    package = shutil.copytree(PACKAGE, tmp_path / "site-packages" / PACKAGE.name)
    files = {name: (DATA / source).read_text() for name, source in added.items()}
    registry = (package / "system/front_ends.py").read_text()
    files[f"{PACKAGE.name}/system/front_ends.py"] = registry.replace(opening, opening + row)
    for folder, texts in ((package.parent, files), (tmp_path / "course", course)):
        write_files({name: text.encode() for name, text in texts.items()}, folder)
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    options = "--assignment=P", "--backend=emulator", "--grade-json=grade.json"
    output = run(tmp_path / "course", "pytest", *options).stdout
    return json.loads((tmp_path / "course/grade.json").read_text())["score"], output


def test_a_front_end_for_bare_ptx_needs_no_other_change(tmp_path, monkeypatch):
    added = {
        f"{PACKAGE.name}/submission/ptx/front_end.py": "front_end/front_end.py",
        f"{PACKAGE.name}/grader/wording/ptx.py": "front_end/wording.py",
    }
    row = 'FrontEndTraits("ptx", language="ptx", suffix=".asm"),'
    score, output = grade_with(tmp_path, monkeypatch, PTX_COURSE, added, "FRONT_ENDS = (", row)
    assert score == 6
    assert "The program has no .entry absent." in output
    assert "in thread 31 of block 0, but that is byte 124 of 124. Guard it with setp." in output


def test_a_second_python_library_is_graded_beside_numba(tmp_path, monkeypatch):
    added = {
        "toygpu.py": "python_library/toygpu.py",
        f"{PACKAGE.name}/submission/toy/library_adapter.py": "python_library/library_adapter.py",
    }
    opening, row = "PYTHON_LIBRARIES = {", '"toygpu": "toy", '
    score, output = grade_with(tmp_path, monkeypatch, MIXED_COURSE, added, opening, row)
    assert score == 1 + 2 + 4, output
    assert "mixed.py:6" in output and "32.0" in output and "ToyError" not in output
