"""What users stored with a release opens whole. Never change the files under data/format-1."""

import csv
import json
import os
import shutil
from dataclasses import replace

import pytest

from pytest_cudagrader.batch.results.formats import IndexFile, ResultFile
from pytest_cudagrader.grader.backends import Backend
from pytest_cudagrader.grader.course.assignment import load_assignment
from pytest_cudagrader.grader.course.seeds import read_seed, seed_id
from pytest_cudagrader.grader.reports.profile import profile_file
from pytest_cudagrader.grader.sources.snapshot import files_in, hash_of, read_sources
from pytest_cudagrader.grader.supervisor.scripts import Profiled
from pytest_cudagrader.records.formats.grade_file import GradeFile
from pytest_cudagrader.records.gpus.device_specs import DEVICE_SPECS
from pytest_cudagrader.records.speed import KernelSpeed, Speed
from tests.support.course import Course, cudagrader, mistake
from tests.support.programs import DATA

STORED = DATA / "format-1"
each_release = pytest.mark.parametrize(
    "stored", [STORED, STORED / "791f39f"], ids=["earlier", "791f39f"]
)


@each_release
def test_a_course_grades_as_it_did_and_the_grade_file_keeps_its_fields(tmp_path, stored):
    course = Course(tmp_path)
    shutil.copytree(stored / "course", tmp_path, dirs_exist_ok=True)
    then = json.loads((stored / "grade.json").read_text())
    now = course.grade(mistake("no-reuse"), "--hidden").grade
    assert now.keys() >= then.keys() and now["checks"][0].keys() >= then["checks"][0].keys()
    marks = [
        [(c["id"], c["status"], c["points"]) for c in grade["checks"]] for grade in (then, now)
    ]
    assert marks[0] == marks[1]


@each_release
def test_a_batch_folder_gives_the_marks_and_pages_that_it_did(tmp_path, stored):
    out = shutil.copytree(stored / "batch", tmp_path / "batch")
    done = cudagrader(tmp_path, "report", out)
    assert (done.returncode, "No mark has changed" in done.stdout) == (0, True)
    then, now = (
        list(csv.DictReader((f / "grades.csv").read_text().splitlines()))
        for f in (stored / "batch", out)
    )
    assert [{key: row[key] for key in then[0]} for row in now] == then
    page = (out / "reports/s1.html").read_text("utf-8")
    assert "One day late" in page
    assert stored != STORED or ("Where the answer is wrong" in page and "worst request" in page)


def test_a_later_format_is_refused_and_left_alone(tmp_path):
    (tmp_path / "batch.json").write_text('{"format": 2}')
    done = cudagrader(tmp_path, "report", tmp_path)
    assert (done.returncode, "has format 2" in done.stderr) == (2, True)
    assert (tmp_path / "batch.json").read_text() == '{"format": 2}'


def within(then, now):
    """Whether `now` has every key and value that `then` had, at any depth."""
    if isinstance(then, dict):
        return all(key in now and within(value, now[key]) for key, value in then.items())
    if isinstance(then, list):
        return len(then) == len(now) and all(map(within, then, now))
    return then == now


def as_saved(model):
    return json.loads(json.dumps(model.model_dump()))


@each_release
def test_every_stored_value_survives_the_records(stored):
    paths = sorted(stored.glob("batch/results/*.json"))
    assert paths
    for then in (json.loads(path.read_text()) for path in paths):
        result = ResultFile.model_validate(then).record()
        assert within(then, as_saved(ResultFile.of(then["student"], result)))
    for model, name in ((IndexFile, "batch/batch.json"), (GradeFile, "grade.json")):
        then = json.loads((stored / name).read_text())
        assert within(then, as_saved(model.of(model.model_validate(then).record())))


def test_a_gpus_times_survive_too(grades):
    speed = Speed(
        "big", "H100", 3352.0, (KernelSpeed("k", 1, 3.0, 2.0, 4.0, 5.0),), 6.0, 7.0, 8, "p"
    )
    stored = as_saved(GradeFile.of(replace(grades("perfect"), timings=(speed,))))
    assert GradeFile.model_validate(stored).record().timings == (speed,)
    assert stored["timings"][0]["kernels"][0]["slowest_ms"] == 4


def test_an_older_results_note_for_the_instructor_stays_theirs():
    then = json.loads((STORED / "batch/results/s1.json").read_text())
    then["grade"]["notes"] = ["Graded with numba 0.1.", "For the instructor: it is not certain."]
    grade = ResultFile.model_validate(then).record().grade
    assert [*grade.notes, *grade.instructor_notes] == then["grade"]["notes"]
    assert len(grade.notes) == 1


@pytest.mark.parametrize("file", ["profile/profile.json", "791f39f/profile.json"])
def test_the_profile_file_keeps_its_keys_and_figures(programs, file):
    then = json.loads((STORED / file).read_text())
    trace = programs.run_file(STORED / "profile/small.py").trace
    now = as_saved(
        profile_file(Profiled(Backend("emulator"), DEVICE_SPECS["H100"], trace, (), False, None))
    )
    now = json.loads(json.dumps(now).replace(json.dumps(f"{STORED / 'profile'}{os.sep}")[1:-1], ""))
    # Wording may improve, and registers follow the compiler.
    del then["findings"][0]["message"], then["launches"][0]["registers_per_thread"]
    # The command adds a note on how it chose the back end.
    assert within(then | {"notes": []}, now)


HASHES = json.loads((STORED / "every-key/hashes.json").read_text())


@pytest.mark.parametrize(("device", "digest"), HASHES["rubric_hash"].items())
def test_a_rubric_keeps_its_hash_on_every_gpu(tmp_path, device, digest):
    file = shutil.copytree(STORED / "every-key", tmp_path / "course") / "grader.toml"
    file.write_bytes(file.read_bytes().replace(b'device = "own"', f'device = "{device}"'.encode()))
    assert load_assignment(file.parent, "All", hidden=True).rubric_hash == digest


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_seeds_and_hashes_are_the_released_ones_however_the_files_were_saved(tmp_path, encoding):
    root = shutil.copytree(STORED / "every-key", tmp_path / "course")
    (root / "seed").write_text(HASHES["seed"] + "\n", "utf-8")
    for path in (root / "seed", root / "grader.toml", *root.rglob("*.py")):
        path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    assignment = load_assignment(root, "All", hidden=True).seeded(read_seed(root / "seed"))
    (exercise,) = assignment.exercises
    assert assignment.rubric_hash == HASHES["rubric_hash"]["own"]
    assert seed_id(exercise.seed) == HASHES["seed_id"]
    assert exercise.problem(exercise.task.cases[0]).inputs[0][:3].tolist() == HASHES["first_inputs"]
    assert hash_of(read_sources(files_in(assignment.folder))) == HASHES["submission_hash"]
