"""An assignment with commands is released without its secrets, and grades the same everywhere."""

import json
import os
import re
import subprocess
import sys
import zipfile

import pytest

from pytest_cudagrader.grader.commands.expectations import ModelResults
from pytest_cudagrader.grader.course.assignment import load_assignment, load_with_every_case
from pytest_cudagrader.grader.course.serialization import course_files
from pytest_cudagrader.grader.sources.snapshot import write_files
from pytest_cudagrader.grader.sources.submission_reader import snapshots_of
from pytest_cudagrader.hosted.bundles import inspection, shared_files
from pytest_cudagrader.hosted.bundles.starter_repository import write_release
from pytest_cudagrader.system.errors import UsageError
from tests.support.classroom50 import RUNNER
from tests.support.course import cudagrader, run
from tests.support.rows_course import HIDDEN, MODEL, SECRET_SIZE, needs_make, own_program, work

HOME = "assignments/Rows"
PROGRAM = b"\x7fELF\0"
BUILT = dict.fromkeys(["checker", "rows.o", "lib/libk.a", "build/checker"], PROGRAM)
BUILT |= dict.fromkeys(["rows.ptx", "rows.d", "build/CMakeCache.txt", "build/x.cu"], b"x")
SETTINGS = b"#pragma once\n" + b"".join(b"constexpr int size%d = %d;\n" % (k, k) for k in range(9))


@pytest.fixture
def root(tmp_path):
    return own_program(tmp_path / "course")


@pytest.fixture
def release(root, tmp_path, monkeypatch):
    """Releases without running anything."""
    monkeypatch.setattr(inspection, "_undeclared_marks", lambda _: ())
    monkeypatch.setattr(shared_files, "record_for_release", lambda *_: b"{}")

    def released(setting='file = "rows.cu"', notebook=False):
        rules = (root / "grader.toml").read_text().replace('file = "rows.cu"', setting)
        (root / "grader.toml").write_text(rules)
        write_release(load_assignment(root, "Rows"), tmp_path / "out", notebook)
        return load_assignment(tmp_path / "out", "Rows")

    return released


def names_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("provided", ["", 'provided = ["*"]'])
def test_a_release_has_the_courses_files_and_nothing_that_was_built(root, release, provided):
    write_files({**BUILT, "run [1].sh": b"#!/bin/sh\n"}, root / HOME)
    (root / HOME / "build/link").symlink_to("checker")
    released = release(f'file = "rows.cu"\n{provided}')
    given = {"Makefile", "checker.cpp", "rows.h", "run [1].sh"}
    assert names_in(released.folder) == {*given, "rows.cu", "model_results.json"}
    assert os.access(released.folder / "run [1].sh", os.X_OK)
    write_files({"mine.h": b"", "GNUmakefile": b"", "checker": PROGRAM}, released.folder)
    again = load_assignment(released.root, "Rows")
    assert set(again.layout.provided) == given
    assert again.rubric_hash == load_assignment(root, "Rows").rubric_hash


def test_a_library_that_is_provided_by_its_suffix_is_released(root, release):
    write_files(BUILT, root / HOME)
    released = release('file = "rows.cu"\nprovided = ["*", "lib/*.a"]')
    assert released.layout.provided.keys() & BUILT.keys() == {"lib/libk.a"}


def test_the_readme_says_how_to_build_and_run_by_hand(root, release):
    rules = (root / "grader.toml").read_text().replace('"make"', '"make clean && make"')
    (root / "grader.toml").write_text(rules)
    readme = (release().root / "README.md").read_text()
    assert "run -- sh -c 'make clean && make'\n    cudagrader run -- ./checker 37 301\n" in readme
    assert "estimate" not in readme and "README.md" not in readme


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("old.cu", MODEL, "near copy of reference/Rows/rows.cu"),
        ("hidden.toml", b"", "named like the hidden"),
        ("hidden/x.txt", b"", "named like the hidden"),
        ("more.toml", HIDDEN["reference/Rows/hidden.toml"], "copy of reference/Rows/hidden.toml"),
        ("more.sh", HIDDEN["reference/Rows/hidden/hidden.sh"], "copy of reference/Rows/hidden/"),
    ],
    ids=range(5),
)
def test_a_secret_among_the_provided_files_stops_the_release(root, release, name, data, said):
    write_files({name: data}, root / HOME)
    with pytest.raises(UsageError, match=said):
        release()


@pytest.mark.parametrize("name", ["rows.cu", "notes.txt"])
def test_a_copy_of_a_solutions_second_file_stops_the_release(root, release, name):
    write_files({"first.cu": b"int first;", name: MODEL}, root / HOME)
    with pytest.raises(UsageError, match=f"{name} holds a near copy of reference/Rows/rows.cu"):
        release('file = ["first.cu", "rows.cu"]')


def test_a_default_header_may_be_like_the_solutions(root, release):
    write_files({f"{HOME}/sizes.h": SETTINGS, "reference/Rows/sizes.h": SETTINGS}, root)
    assert release('file = ["rows.cu", "sizes.h"]').layout.defaults == {"sizes.h": SETTINGS}


def test_the_notebook_has_a_cell_for_each_listed_file(root, release, tmp_path):
    write_files({"include/sizes.h": SETTINGS}, root / HOME)
    released = release('file = ["rows.cu", "include/sizes.h"]', notebook=True)
    edited = (released.folder / "rows.ipynb").read_bytes().replace(b"size1 = 1", b"size1 = 64")
    write_files({"rows.ipynb": edited}, tmp_path / "sent")
    (only,) = snapshots_of(load_assignment(root, "Rows"), tmp_path / "sent")
    assert b"size1 = 64" in only.files["include/sizes.h"] and b"sum_rows" in only.files["rows.cu"]


def test_a_notebook_is_refused_for_two_files_of_one_name(release):
    with pytest.raises(UsageError, match="two files of one name"):
        release('file = ["rows.cu", "more/rows.cu"]', notebook=True)


def test_an_official_grader_gets_the_model_and_the_hidden_files(root, tmp_path):
    write_files(BUILT, root / HOME)
    write_files({"rows.o": PROGRAM, "honest/x/rows.cu": MODEL}, root / "reference/Rows")
    assignment = load_with_every_case(root, "Rows")
    write_files(files := course_files(assignment), tmp_path / "job")
    assert {name for name in files if "reference" in name} == {*HIDDEN, "reference/Rows/rows.cu"}
    assert not {f"{HOME}/{name}" for name in BUILT} & files.keys()
    assert load_with_every_case(tmp_path / "job", "Rows").rubric_hash == assignment.rubric_hash


@needs_make
@pytest.mark.thorough
def test_a_release_grades_without_the_model_after_a_build_by_hand(root, tmp_path):
    out = tmp_path / "out"
    done = cudagrader(root, "release", "Rows", out)
    assert done.returncode == 0, done.stderr
    results = ModelResults.model_validate_json((out / HOME / "model_results.json").read_bytes())
    assert list(results.tasks["rows"]) == ["ragged"]
    assert not [name for name in names_in(out) if SECRET_SIZE in (out / name).read_bytes()]
    (out / HOME / "rows.cu").write_bytes(MODEL)
    for line in re.findall(r"cudagrader (run -- .*)", (out / "README.md").read_text()):
        assert cudagrader(out / HOME, *line.split()).returncode == 0
    for source, score in [(MODEL, 100), (work("on_the_host"), 0)]:
        (out / HOME / "rows.cu").write_bytes(source)
        assert f"Score: {score} / 100" in run(out, "pytest", "--assignment=Rows").stdout


@needs_make
@pytest.mark.thorough
def test_classroom_50_grades_with_its_own_checker(root, tmp_path):
    bundle, checkout = tmp_path / "bundle", tmp_path / "checkout"
    assert cudagrader(root, "classroom50", "Rows", bundle).returncode == 0
    write_files({"rows.cu": MODEL, "Makefile": b"all:\n\tfalse\n"}, checkout / HOME)
    command = [sys.executable, "-m", "pytest_cudagrader.hosted.classroom50", bundle, "Rows"]
    subprocess.run(command, cwd=checkout, env=os.environ | RUNNER, check=True)
    assert json.loads((checkout / "result.json").read_text())["score"] == 100


@needs_make
@pytest.mark.thorough
def test_gradescopes_set_up_fails_if_the_model_does(root, tmp_path):
    (root / "reference/Rows/hidden/hidden.sh").write_text("#!/bin/sh\nexit 3\n")
    assert cudagrader(root, "gradescope", "Rows", tmp_path / "rows.zip").returncode == 0
    with zipfile.ZipFile(tmp_path / "rows.zip") as archive:
        archive.extractall(tmp_path / "source")
    done = run(tmp_path / "source", "pytest_cudagrader.hosted.gradescope", "--prepare")
    assert done.returncode == 1 and "does not pass task rows, command odd" in done.stderr
