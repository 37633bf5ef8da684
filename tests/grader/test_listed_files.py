"""Where `file` is a list, each file that was handed in is the one that is graded."""

import pytest

from pytest_cudagrader.batch.roster.downloads import Source
from pytest_cudagrader.grader.course.assignment import load_assignment
from pytest_cudagrader.grader.sources import source_files
from pytest_cudagrader.grader.sources.members import NotCollected
from pytest_cudagrader.grader.sources.submission_reader import snapshots_of, take_snapshot
from pytest_cudagrader.grader.sources.wanted import Wanted
from tests.grader.test_candidates import collect, write
from tests.support.archives import tarred, zipped
from tests.support.notebooks import notebook

TOML = """format = 1
[assignments.Lab]
file = {files}
build = "make"
[assignments.Lab.tasks.task]
commands = {{ one = "./checker" }}
correctness = {{ points = 1 }}
"""
ADAPTED = """format = 1
[assignments.Lab]
file = {files}
adapter = "adapter.cu"
[assignments.Lab.tasks.task]
correctness = {{ points = 1 }}
"""
CASES = """from pytest_cudagrader import Case, Task
TASKS = {"task": Task(lambda x: x, [Case("one", lambda rng: (rng.random(3),))])}
"""
A0, A1, A2 = (f'#include "b.cuh"\nvoid solve() {{\n    tile({k});\n}}\n' for k in range(3))
B0, B1, B2 = (f"__device__ int tile(int) {{\n    return {k};\n}}\n" for k in range(3))
P0, P1 = (f"def combine(x):\n    return {k}\n" for k in range(2))
CHECKER = "void solve();\nint main() {\n    solve();\n}\n"
A, B = "src/a.cu", "include/b.cuh"
PROGRAM = b"\x7fELF\0"


@pytest.fixture
def lab(tmp_path):
    def load(starters=None, provided=None, toml=TOML):
        starters = starters or {A: A0, B: B0}
        own = starters | (provided or {"checker.cpp": CHECKER, "Makefile": "checker:"})
        files = {f"assignments/Lab/{name}": text for name, text in own.items()}
        files["grader.toml"] = toml.format(files=list(starters))
        files |= {f"reference/Lab/{name}": f"{text}int model;" for name, text in starters.items()}
        return load_assignment(write(files, tmp_path / "course"), "Lab")

    return load


@pytest.fixture
def graded(tmp_path):
    def candidates(assignment, files):
        """Each candidate's files, which are the same in a folder and after a batch has stored them."""
        sent = write(files, tmp_path / "sent")
        stored = write(collect(sent, assignment).files, tmp_path / "stored")
        here, there = (
            [{name: text.decode() for name, text in own.files.items()} for own in found]
            for found in (snapshots_of(assignment, sent), snapshots_of(assignment, stored))
        )
        assert here == there
        return here

    return candidates


# What was handed in, and the two files of each candidate. None is the course's version.
SUBMISSIONS = {
    "both": ({A: A1, B: B1}, [(A1, B1)]),
    "only the first": ({A: A1}, [(A1, None)]),
    "only the second": ({B: B1}, [(A0, B1)]),
    "only the second, flat": ({"b.cuh": B1}, [(A0, B1)]),
    "only the second has changed": ({A: A0, B: B1}, [(A0, B1)]),
    "nothing has changed": ({A: A0, B: B0}, [(A0, B0)]),
    "flat": ({"a.cu": A1, "b.cuh": B1}, [(A1, B1)]),
    "upper case": ({"A.CU": A1, "B.cuh": B1}, [(A1, B1)]),
    "a second download": ({A: A1, B: B0, "include/b (1).cuh": B1}, [(A1, B1)]),
    "Canvas's suffixes": ({"a-1.cu": A1, "b-2.cuh": B1}, [(A1, B1)]),
    "Canvas's prefixes": ({"lee_7_9_a.cu": A1, "lee_7_8_b.cuh": B1}, [(A1, B1), (A1, None)]),
    "two versions of the second": ({A: A1, B: B1, "include/b (1).cuh": B2}, [(A1, B1), (A1, B2)]),
    "a final version": ({A: A1, B: B1, "include/b_final.cuh": B2}, [(A1, B1), (A1, B2)]),
    "a stray copy": ({A: A1, B: B0, "backup/b.cuh": B2}, [(A1, B2), (A1, B0)]),
    "sibling folders": ({"code/a.cu": A1, "headers/b.cuh": B1}, [(A1, B1)]),
    "two projects": (
        {f"v1/{A}": A1, f"v1/{B}": B1, f"v2/{A}": A2, f"v2/{B}": B2},
        [(A2, B2), (A1, B1)],
    ),
    "the work beside an old project": (
        {A: A0, B: B1, f"old/{A}": A2, f"old/{B}": B0},
        [(A0, B1), (A2, B0)],
    ),
    "the work beside the starter": (
        {f"given/{A}": A0, f"given/{B}": B0, f"work/{A}": A0, f"work/{B}": B1},
        [(A0, B1)],
    ),
    "one in an archive": ({"a.cu": A1, "rest.zip": zipped({B: B1})}, [(A1, B1)]),
    "a correction beside an archive": (
        {"all.zip": zipped({A: A1, B: B1}), "b.cuh": B2},
        [(A1, B1), (A1, B2)],
    ),
    "a notebook": (
        {"lab.ipynb": notebook(f"%%writefile a.cu\n{A0}", f"%%writefile b.cuh\n{B1}")},
        [(A0, B1)],
    ),
}  # fmt: skip


@pytest.mark.parametrize("has_adapter", [False, True])
@pytest.mark.parametrize(("files", "expected"), SUBMISSIONS.values(), ids=SUBMISSIONS)
def test_what_was_handed_in_is_graded(lab, graded, files, expected, has_adapter):
    adapted = {"provided": {"adapter.cu": CHECKER, "cases.py": CASES}, "toml": ADAPTED}
    found = graded(lab(**adapted) if has_adapter else lab(), files)

    def ending(text):
        return text and text[-20:].strip()

    pairs = [(ending(own[A]), ending(own.get(B))) for own in found]
    assert sorted(pairs, key=str) == sorted((tuple(map(ending, p)) for p in expected), key=str)


def test_a_note_says_where_the_courses_version_was_used(lab, tmp_path):
    for name, text, absent in [(A, A1, B), (B, B1, A)]:
        (only,) = snapshots_of(lab(), write({name: text}, tmp_path / name))
        assert only.notes == (f"{absent} was not handed in, so the course's version was used.",)


def test_an_unchanged_second_file_alone_is_no_work(lab, tmp_path):
    with pytest.raises(NotCollected, match="there is no"):
        collect(write({B: B0}, tmp_path / "sent"), lab())


@pytest.mark.parametrize("name", [A, B])
def test_the_starter_never_stands_in_for_what_cannot_be_read(lab, tmp_path, monkeypatch, name):
    monkeypatch.setattr(source_files, "MOST_BYTES", 500)
    (only,) = snapshots_of(lab(), write({A: A1, B: B1} | {name: A1 * 99}, tmp_path / "sent"))
    assert "too large" in only.error.facts["detail"]


def test_a_file_that_moves_takes_its_own_headers_along(lab, graded):
    files = {
        "a.cu": f'#include "x.h"\n{A1}',
        "b.cuh": f'#include "y.h"\n{B1}',
        "x.h": "x",
        "y.h": "y",
    }
    (found,) = graded(lab(), files)
    assert (found["src/x.h"], found["include/y.h"]) == ("x", "y") and "src/y.h" not in found
    assert found["src/b.cuh"] == '#include "../include/b.cuh"\n'


def test_a_header_with_a_like_name_that_is_included_is_no_version(lab, graded):
    files = {A: f'#include "b_more.cuh"\n{A1}', "include/b_more.cuh": B1}
    assert graded(lab(), files) == [files]


@pytest.mark.parametrize("changed", ["scan.cu", "scan_kernels.cu"])
def test_a_listed_file_is_no_rival_of_another(lab, graded, changed):
    starters = {"scan.cu": A0, "scan_kernels.cu": A0.replace("tile", "other")}
    files = starters | {changed: A1}
    assert graded(lab(starters), files) == [files]


def test_a_first_file_that_is_named_like_the_second_is_known_by_its_code(lab, graded):
    found = graded(
        lab({"a.cu": A0, "k.cu": B0}), {"k_host.cu": f"__global__ void f() {{}}\n{A1}", "k.cu": B1}
    )
    assert any(own["a.cu"].endswith(A1) and own["k.cu"] == B1 for own in found)


def test_a_further_source_with_a_like_name_is_still_linked(lab, graded):
    files = {"a.cu": A1, "k.cu": B1, "k_more.cu": "void more() {}"}
    assert files in graded(lab({"a.cu": A0, "k.cu": "// Your kernels."}), files)


def test_an_old_version_of_a_second_source_is_not_linked(lab, graded):
    found = graded(lab({"a.cu": A0, "k.cu": B0}), {"a.cu": A1, "k.cu": B1, "k_old.cu": B2})
    assert found == [{"a.cu": A1, "k.cu": B1}, {"a.cu": A1, "k.cu": B2}]


@pytest.mark.parametrize(
    "files",
    [
        {"gpu/k.cu": A1, "lib/k.cu": B1},
        {"k.cu": A1, "k (1).cu": B1},
        {"k.cu": B1, "k-1.cu": A1},
        {"k.cu": A1, "lib/k.cu": B1},
    ],
)
def test_two_files_of_one_name_are_told_apart(lab, graded, files):
    assert graded(lab({"gpu/k.cu": A0, "lib/k.cu": B0}), files) == [
        {"gpu/k.cu": A1, "lib/k.cu": B1}
    ]


def test_files_that_cannot_be_told_apart_are_graded_both_ways(lab, graded):
    found = graded(lab({"x/k.cu": A0, "y/k.cu": f"{A0}int y;"}), {"k.cu": A1, "k-1.cu": A2})
    assert {"x/k.cu": A1, "y/k.cu": A2} in found and {"x/k.cu": A2, "y/k.cu": A1} in found


def test_a_provided_file_with_a_listed_name_is_not_the_work(lab, graded):
    assignment = lab({"gpu/k.cu": A0, "gpu/t.cuh": B0}, {"cpu/k.cu": A2, "cpu/t.cuh": B2})
    files = {"gpu/k.cu": A1, "cpu/k.cu": f"{A2}int x;", "cpu/t.cuh": f"{B2}int x;"}
    assert graded(assignment, files) == [{"gpu/k.cu": A1}]


@pytest.mark.parametrize("file", ["solve.cuh", "solve.cpp", "solve.h"])
@pytest.mark.parametrize("name", ["solve{}", "solve (1){}", "solve_final{}", "mine{}"])
def test_the_first_file_may_be_any_source(lab, graded, file, name):
    work = f"__global__ void k() {{}}\n{A1}"
    files = {file: A0} | {name.format(file.removeprefix("solve")): work}
    assert graded(lab({file: A0}), files) == [{file: work}]


@pytest.mark.parametrize("flat", [False, True])
def test_the_files_may_be_in_two_languages(lab, graded, flat):
    assignment = lab({"src/combine.cu": A0, "pkg/ops.py": P0}, {"test_ops.py": "import pkg.ops"})
    files = {
        "src/combine.cu": A0,
        "pkg/ops.py": f"from . import util\n{P1}",
        "pkg/util.py": "x = 1",
    }
    sent = {name.split("/")[-1] if flat else name: text for name, text in files.items()}
    (found,) = graded(assignment, sent | {"conftest.py": "", "test_mine.py": "import pkg.ops"})
    assert files.items() <= found.items() and not any("test" in name for name in found)


def test_a_module_of_the_students_own_package_is_not_lost_to_a_listed_name(lab, graded):
    assignment = lab({"main.py": P0, "utils.py": "x = 0"}, {"test_main.py": "import main"})
    files = {"main.py": f"from lib import utils\n{P1}", "lib/utils.py": "y = 1"}
    assert files in graded(assignment, files)


def test_the_courses_build_sees_nothing_that_was_built_or_could_replace_its_files(lab, graded):
    work = {A: f'{A1}char* names[] = {{"table.csv", "checker"}};', B: B1, "table.csv": "1"}
    work["src/more.cu"] = "int more;"
    built = ["checker", "a.o", "libk.a", "build/checker", "build/libk.so.1"]
    other = ["GNUmakefile", "Makefile", "checker.c", "a.d", "out.txt", "build/CMakeCache.txt"]
    other += ["build/_deps/x.cu", "CMakeFiles/id.cu"]
    project = work | dict.fromkeys(built, PROGRAM) | dict.fromkeys(other, "x")
    project |= {"src/checker.cpp": f"{CHECKER}int x;", "build/libk.so": None}
    sent = {f"lab/{n}": d.encode() if isinstance(d, str) else d for n, d in project.items()}
    assert graded(lab(), {"lab.tgz": tarred(sent)}) == [work]


def test_a_header_of_their_own_may_have_a_provided_ones_name(lab, graded):
    files = {A: A1, "src/util.h": "int mine();"}
    assert graded(lab(provided={"test/util.h": "void theirs();"}), files) == [files]


def test_the_functions_are_those_that_the_courses_code_calls(lab):
    def functions(*files):
        return Wanted.of(lab(*files)).entries[0].functions

    assert functions({"a.cu": A0 + B0}) == {"solve"}
    assert functions({"a.cu": f"{B0}int main() {{}}"}) == {"tile", "main"}


def test_the_model_is_all_its_listed_files_and_nothing_beside_it(lab):
    assignment = lab()
    beside = "hidden/more.cu", "hidden.toml", f"honest/x/{A}", f"mistakes/y/{B}", "mistakes/y/z.h"
    model = write(dict.fromkeys(beside, A2), assignment.reference)
    (only,) = snapshots_of(assignment, model)
    assert set(only.files) == set(take_snapshot(model, assignment.layouts).files) == {A, B}
    (mistake,) = snapshots_of(assignment, model / "mistakes/y")
    assert (mistake.files[A], mistake.files[B]) == (A0.encode(), A2.encode())


def in_download(assignment, files, folder):
    wanted = Wanted.of(assignment)
    with Source(write(files, folder / "class"), wanted, folder / "out") as source:
        assert not source.ignored
        works = {own.person.label: own.work(wanted, None).files for own in source.submissions}
    return {
        label: tuple(own[name].decode() for name in wanted.all_files if name in own)
        for label, own in works.items()
    }


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        ("ann_101_5001_a.cu ann_101_5002_b-1.cuh bo_102_5003_B.cuh", ("ann_101", "bo_102")),
        ("ann_a.cu Ann_b.cuh bo_b.cuh", ("Ann", "bo_b")),
        ("ann.cu ann.cuh bo.cuh", ("ann", "bo")),
        ("ann/a.cu ann/b.cuh bo/b.cuh", ("ann", "bo")),
    ],
)
def test_a_students_files_in_a_download_are_one_submission(lab, tmp_path, names, labels):
    files = dict(zip(names.split(), (A1, B1, B2), strict=True))
    assert in_download(lab(), files, tmp_path) == {labels[0]: (A1, B1), labels[1]: (A0, B2)}


@pytest.mark.parametrize("listed", [("gpu/k.cu", "lib/k.cu"), ("k.cu", "k-1.cu")])
def test_canvass_suffix_does_not_make_one_listed_file_a_version_of_another(lab, tmp_path, listed):
    assignment = lab(dict(zip(listed, (A0, B0), strict=True)))
    files = {"ann_101_5001_k.cu": A1, "ann_101_5002_k-1.cu": B1}
    assert in_download(assignment, files, tmp_path) == {"ann_101": (A1, B1)}
