"""Every file that could be the work is graded, and no starter, helper or test is."""

import shutil

import pytest

from pytest_cudagrader.grader.course.assignment import load_assignment
from pytest_cudagrader.grader.sources import candidates
from pytest_cudagrader.grader.sources.candidates import MOST_CANDIDATES
from pytest_cudagrader.grader.sources.members import NotCollected, folder_members
from pytest_cudagrader.grader.sources.snapshot import hash_of, read_collected, write_files
from pytest_cudagrader.grader.sources.submission_files import locate
from pytest_cudagrader.grader.sources.submission_reader import snapshots_of
from pytest_cudagrader.grader.sources.wanted import Wanted
from pytest_cudagrader.hosted.bundles.starter_repository import write_release
from pytest_cudagrader.notebook.cell_submission import write_submission
from pytest_cudagrader.notebook.history import CellRun
from tests.support.archives import tarred, zipped
from tests.support.notebooks import notebook
from tests.support.programs import ROOT

A1, A3 = (load_assignment(ROOT, name) for name in ("A1", "A3"))
PY_STARTER, CU_STARTER = ((A3.folder / name).read_text() for name in ("rmm.py", "rmm.cu"))
PY = "from numba import cuda\ndef rmm(a, b):\n    return 1\n"
CU = "__global__ void k() {}\nvoid rmm(int n) {\n    k<<<1, 1>>>();\n}\n"
PY2, CU2 = PY.replace("1", "2"), CU.replace("1", "2")
MAIN = "int main() { rmm(1); }\n"


def write(files, folder):
    write_files({n: d if isinstance(d, bytes) else d.encode() for n, d in files.items()}, folder)
    return folder


def exported(cell):
    """A notebook with this cell, as Colab downloads it as a .py file."""
    comments = "".join(f"# {line}\n" for line in cell.splitlines())
    return (
        f'"""Lab"""\n\n# Commented out IPython magic to ensure Python compatibility.\n{comments}\n'
    )


def collect(folder, assignment=A3):
    return locate(folder_members(folder), Wanted.of(assignment))


def names(folder, assignment=A3):
    return {snapshot.name: snapshot.layout.file for snapshot in snapshots_of(assignment, folder)}


# What was submitted, and the candidates in Python and in C++.
SUBMISSIONS = {
    "a name in the other starter": ({"rmm.py": f"# Ann\n{PY_STARTER}", "rmm.cu": CU}, [], ["rmm.cu"]),
    "a name in a docstring": (
        {"rmm.py": PY_STARTER.replace("A3:", "Ann's A3:"), "rmm.ipynb": notebook(PY)},
        ["rmm.ipynb"],
        [],
    ),
    "only comments": ({"rmm.cu": f"/* Ann */{CU_STARTER}", "rmm.py": "# none"}, ["rmm.py"], []),
    "both languages": ({"rmm.py": PY, "rmm.cu": CU}, ["rmm.py"], ["rmm.cu"]),
    "a final version": ({"rmm.py": PY, "rmm_final.py": PY2}, ["rmm.py", "rmm_final.py"], []),
    "a second download": ({"rmm.py": PY, "rmm (1).py": PY2}, ["rmm.py", "rmm (1).py"], []),
    "the same twice": ({"rmm.py": PY, "rmm (1).py": f"# Ann\n{PY}", "old/rmm.py": PY}, ["rmm.py"], []),
    "indentation differs": (
        {"rmm.py": f"{PY}    x = 1", "rmm2.py": f"{PY}x = 1"},
        ["rmm.py", "rmm2.py"],
        [],
    ),
    "folders": ({"rmm.py": PY, "new/rmm.py": PY2, "c/rmm.cu": CU}, ["rmm.py", "new/rmm.py"], ["c/rmm.cu"]),
    "any name": ({"rmm.py": PY_STARTER, "hw3.py": PY, "main.cu": CU + MAIN}, ["hw3.py"], ["main.cu"]),
    "an untitled notebook": ({"Untitled3.ipynb": notebook(PY)}, ["Untitled3.ipynb"], []),
    "upper case": ({"RMM.CU": CU}, [], ["RMM.CU"]),
    "no extension": ({"rmm": PY}, ["rmm"], []),
    "wrong extensions": ({"rmm.py": CU, "rmm.txt": PY, "rmm.cpp": CU2}, ["rmm.txt"], ["rmm.py", "rmm.cpp"]),
    "source named as an archive": ({"rmm.zip": PY, "work.rar": CU}, ["rmm.zip"], ["work.rar"]),
    "an archive named as source": ({"rmm.py": zipped({"rmm.py": PY})}, ["rmm.py/rmm.py"], []),
    "a notebook named as source": ({"rmm.py": notebook(PY)}, ["rmm.py"], []),
    "source named as a notebook": ({"rmm.ipynb": PY}, ["rmm.ipynb"], []),
    "an archive beside a file": (
        {"rmm.py": PY, "final.tgz": tarred({"a/rmm.py": PY2.encode()})},
        ["rmm.py", "final.tgz/a/rmm.py"],
        [],
    ),
    "UTF-16": ({"Solution.TXT": PY.encode("utf-16")}, ["Solution.TXT"], []),
    "a helper module": ({"rmm.py": "from impl import rmm", "impl.py": PY}, ["rmm.py"], []),
    "a helper with a like name": (
        {"rmm.py": f"import rmm_kernels\n{PY}", "rmm_kernels.py": "from numba import cuda"},
        ["rmm.py"],
        [],
    ),
    "a script that only runs the work": (
        {"rmm.py": "import impl\nimpl.rmm(1, 2)", "impl.py": PY},
        ["rmm.py", "impl.py"],
        [],
    ),
    "a header": ({"rmm.cu": '#include "rmm.cuh"', "rmm.cuh": CU}, [], ["rmm.cu"]),
    "tests": (
        {
            "rmm.py": PY,
            "test_rmm.py": "from numba import cuda\nfrom rmm import *\ndef rmm(a, b): pass",
            "cpu.py": "def rmm(a, b): return a @ b",
            "rmm.ipynb": notebook("from rmm import rmm\nrmm(1, 2)"),
            "bench.cu": f'#include "rmm.cu"\n{MAIN}',
        },
        ["rmm.py"],
        [],
    ),
    "documents and stray files": (
        {"rmm.py": PY, "rmm.md": PY2, "rmm.py~": PY2, "rmm.png": b"\x89PNG\0", "rmm.txt": "rmm is fast"},
        ["rmm.py"],
        [],
    ),
    "a whole repository": (
        {"assignments/A3/rmm.py": PY_STARTER, "reference/A3/rmm.py": PY, "assignments/A4/rmm.py": PY},
        ["assignments/A3/rmm.py"],
        [],
    ),
    "a misnamed function": ({"rmm.py": PY_STARTER, "rmm_v2.py": "def RMM(): pass"}, ["rmm_v2.py"], []),
    "cuda cells": (
        {"lab.ipynb": notebook("import os", f"%%cuda\n{CU}{MAIN}", f"%%cu\n{CU2}", "%%cuda\nint main() {}")},
        [],
        ["lab.ipynb, cell 2", "lab.ipynb, cell 3"],
    ),
    "a file written twice": (
        {"rmm.ipynb": notebook(*(f"%%writefile x.cu\n{cu}" for cu in (CU, CU2)), "!nvcc x.cu")},
        [],
        ["rmm.ipynb, cell 1", "rmm.ipynb, cell 2"],
    ),
    "a pasted cell": (
        {"rmm.cu": f"%load_ext nvcc4jupyter\n\n%%cuda\n{CU}\n!nvcc --version"},
        [],
        ["rmm.cu, cell 2"],
    ),
    "Colab's export": ({"lab.py": exported(f"%%writefile rmm.cu\n{CU}")}, [], ["lab.py, cell 2"]),
    "Colab's export of a timed cell": ({"rmm.py": exported(f"%%time\n{PY}")}, ["rmm.py"], []),
    "a quoted magic": (
        {"rmm.py": f'"""\n%%cuda\n{CU}"""\n{PY}', "rmm.cu": f"/*\n%%cuda\n*/\n{CU}"},
        ["rmm.py"],
        ["rmm.cu"],
    ),
    "a group": (
        {
            "rmm.ipynb": notebook(
                f"%%cuda_group_save -g g -n k.cu\n{CU}", f"%%cuda_group_save -g g -n main.cu\n{MAIN}"
            )
        },
        [],
        ["rmm.ipynb, cell 1"],
    ),
}  # fmt: skip


@pytest.mark.parametrize(("files", "python", "cpp"), SUBMISSIONS.values(), ids=SUBMISSIONS)
def test_a_folder_and_a_batch_grade_the_same_candidates(tmp_path, files, python, cpp):
    sent = write(files, tmp_path / "sent")
    assert names(sent) == dict.fromkeys(python, "rmm.py") | dict.fromkeys(cpp, "rmm.cu")
    stored = read_collected(write(collect(sent).files, tmp_path / "stored"))
    graded = (snapshots_of(A3, own) for own in (sent, write(stored, tmp_path / "job")))
    here, there = ([(s.layout.file, s.files[s.layout.file]) for s in own] for own in graded)
    assert here == there


def test_a_cell_that_colab_commented_out_is_code_again(tmp_path):
    assert (
        PY.encode()
        in collect(write({"rmm.py": exported(f"%%time\n{PY}")}, tmp_path)).files["rmm.py"]
    )


def test_each_candidate_has_its_own_helpers_and_not_its_rivals(tmp_path):
    files = {"rmm.cu": CU, "rmm_old.cu": CU2, "k.h": "top", "v2/rmm.cu": CU, "v2/k.h": "inner"}
    files["data.zip"] = zipped({"x.h": "packed"})
    found = {s.name: s.files for s in snapshots_of(A3, write(files, tmp_path))}
    assert set(found["rmm.cu"]) == set(found["rmm_old.cu"]) == {"rmm.cu", "k.h", "v2/k.h"}
    assert found["v2/rmm.cu"] == {"rmm.cu": CU.encode(), "k.h": b"inner"}


def test_another_version_stays_if_a_helper_imports_it(tmp_path):
    files = {"rmm.py": f"import tools\n{PY}", "tools.py": "import slow", "slow.py": PY2}
    found = {s.name: s.files for s in snapshots_of(A3, write(files, tmp_path))}
    assert set(found["rmm.py"]) == set(files)


def test_a_cpp_file_that_is_linked_with_the_work_is_no_candidate(tmp_path):
    files = {
        "first.cu": "void fill(int*);\nvoid vector_add() { fill(0); }",
        "kernels.cu": "__global__ void fill(int*) {}",
    }
    (only,) = snapshots_of(A1, write(files, tmp_path))
    assert set(only.files) == set(files)


def test_functions_of_one_name_in_two_namespaces_are_not_two_versions(tmp_path):
    def within(namespace):
        return f"namespace {namespace} {{ {CU} }}"

    files = {"rmm.cu": within("tiled"), "naive.cu": within("naive")}
    (only,) = snapshots_of(A3, write(files, tmp_path / "parts"))
    assert set(only.files) == set(files)
    for number, other in enumerate([within("tiled") + MAIN, CU]):
        files = {"rmm.cu": within("tiled"), "older.cu": other}
        found = snapshots_of(A3, write(files, tmp_path / str(number)))
        assert [set(own.files) for own in found] == [{"rmm.cu"}] * 2


def test_a_cell_for_each_task_is_also_graded_as_one_file(tmp_path):
    cells = (f"%%cuda\n__global__ void {f}() {{}}\nint main() {{}}" for f in ("fill", "label"))
    found = snapshots_of(A1, write({"first.ipynb": notebook(*cells)}, tmp_path))
    text = found[0].files["first.cu"]
    assert (found[0].name, len(found)) == ("first.ipynb, cell 1 and cell 2", 3)
    assert b"fill" in text and b"label" in text and text.count(b"main(") == 1


def test_the_one_that_differs_most_from_its_starter_comes_first(tmp_path):
    files = {"rmm.py": f"{PY_STARTER}x = 1", "rmm.cu": f"{CU_STARTER}int a_longer_line;"}
    assert list(names(write(files, tmp_path))) == ["rmm.cu", "rmm.py"]


def test_past_the_limit_the_earliest_versions_are_named_and_left_out(tmp_path):
    files = {f"rmm_v{k}.py": f"{PY}x = {k}" for k in range(8, 9 + MOST_CANDIDATES)}
    found = snapshots_of(A3, write(files, tmp_path))
    assert {snapshot.name for snapshot in found} == set(files) - {"rmm_v8.py"}
    assert "leaves out rmm_v8.py" in found[0].notes[0]


def test_a_change_to_any_candidate_changes_what_a_batch_keeps_its_grade_by(tmp_path):
    before = collect(write({"rmm.py": PY, "rmm_final.py": PY2}, tmp_path)).files
    after = collect(write({"rmm_final.py": f"{PY2}x = 1"}, tmp_path)).files
    assert before["rmm.py"] == after["rmm.py"] and hash_of(before) != hash_of(after)


@pytest.mark.parametrize(("name", "data"), [("rmm.ipynb", '{"cells": ['), ("w.zip", b"PK\3\4\0")])
def test_what_cannot_be_read_is_never_passed_over_in_silence(tmp_path, name, data):
    write({name: data, "rmm.py": PY_STARTER}, tmp_path)
    with pytest.raises(NotCollected, match=f"{name} cannot be read"):
        collect(tmp_path)
    assert name in snapshots_of(A3, tmp_path)[0].failure.facts["detail"]
    assert f"{name} cannot be read" in collect(write({"rmm.py": PY}, tmp_path)).notes[0]


@pytest.mark.parametrize("more", [{"rmm.py": PY, "a.py": "", "b.py": ""}, {"w.7z": b"7z\xbc\xaf"}])
def test_one_of_our_own_limits_leaves_the_score_open(tmp_path, monkeypatch, more):
    monkeypatch.setattr(candidates, "MOST_FILES", 2)
    (only,) = snapshots_of(A3, write({"rmm.py": PY_STARTER, **more}, tmp_path))
    assert (only.failure, only.error.kind) == (None, "unsupported")


def test_work_that_is_not_text_is_named_and_not_the_starter(tmp_path):
    files = {"rmm.py": PY_STARTER, "rmm_final.py": PY.encode("utf-16-le")}
    (only,) = snapshots_of(A3, write(files, tmp_path))
    assert (only.failure.symptom, only.failure.facts["name"]) == ("not-text", "rmm_final.py")


def test_a_cell_of_an_unknown_type_is_graded_with_a_note(tmp_path):
    work = collect(write({"rmm.ipynb": notebook(PY).replace('"code"', '"Code"')}, tmp_path))
    assert PY.encode() in work.files["rmm.py"] and "unknown type" in work.notes[0]


def test_a_courses_own_solution_is_graded_alone():
    assert names(A3.reference) == {"rmm.py": "rmm.py"}
    assert names(A3.reference / "cpp") == {"rmm.cu": "rmm.cu"}


def test_a_starter_is_known_after_its_comments_are_mended(course, tmp_path):
    course.with_reference()
    course.edit("import numpy", "# Coppy\nimport math, numpy", "assignments/A3/rmm.py")
    released = (course.folder / "assignments/A3/rmm.py").read_text()
    course.edit("Coppy", "Copy", "assignments/A3/rmm.py")
    sent = write({"rmm.py": released, "rmm.cu": CU}, tmp_path / "sent")
    assert list(names(sent, load_assignment(course.folder, "A3"))) == ["rmm.cu"]


def test_a_students_own_folder_knows_its_starters_and_their_work(course, tmp_path):
    course.edit("import numpy", "import math, numpy", "assignments/A3/rmm.py")
    write_release(load_assignment(course.folder, "A3"), tmp_path / "out")
    released = load_assignment(tmp_path / "out", "A3")
    starter = (released.folder / "rmm.py").read_text()
    write({"rmm.py": f"# Ann\n{starter}", "rmm.cu": CU}, released.folder)
    assert list(names(released.folder, released)) == ["rmm.cu"]
    copy = write({"rmm_old.cu": CU2}, shutil.copytree(released.folder, tmp_path / "copy"))
    assert set(names(copy, released)) == {"rmm.cu", "rmm_old.cu"}


@pytest.mark.parametrize("identity", ["c1", None])
@pytest.mark.parametrize("magic", ["%%cuda", "%%writefile rmm.cu"])
def test_a_running_notebook_hands_in_a_cpp_cell_as_it_now_is(
    tmp_path, monkeypatch, magic, identity
):
    monkeypatch.chdir(tmp_path)
    runs = [CellRun(k, f"{magic}\n{cu}", identity) for k, cu in enumerate((CU, CU2), 1)]
    write_submission(runs, A3, tmp_path / "out")
    assert names(tmp_path / "out") == {"cell [2]": "rmm.cu"}
