"""A batch folder from an earlier release is brought up to date as it is read."""

import json

import pytest

from pytest_cudagrader.batch.results.folder import BatchFolder
from pytest_cudagrader.batch.results.migrations import outputs_before_manifest
from tests.support.programs import DATA

FIRST_RESULT = json.loads((DATA / "format-1/batch/results/s1.json").read_text())
EVIDENCE = FIRST_RESULT["grade"]["evidence"]


@pytest.fixture
def read(tmp_path):
    def with_changes(**changes):
        path = tmp_path / "s1.json"
        path.write_text(json.dumps(FIRST_RESULT | {"grade": FIRST_RESULT["grade"] | changes}))
        return BatchFolder(tmp_path).read_result(path)

    return with_changes


def test_a_note_for_the_instructor_leaves_the_notes_that_students_see(read):
    public, private = "Graded with numba 0.1.", "For the instructor: it is not certain."
    grade = read(notes=[public, private]).grade
    assert (grade.notes, grade.instructor_notes) == ((public,), (private,))


def test_only_evidence_without_a_language_is_taken_for_numba(read):
    assert "language" not in EVIDENCE and read().grade.evidence.language == "numba_cuda"
    assert read(evidence=EVIDENCE | {"language": "cuda_cpp"}).grade.evidence.language == "cuda_cpp"


@pytest.mark.parametrize("key", ["notes", "instructor_notes", "evidence"])
@pytest.mark.parametrize("damage", ["text", [1], {}])
def test_a_damaged_result_is_still_seen_to_be_damaged(read, key, damage):
    assert read(**{key: damage}) is None


def test_without_a_manifest_every_report_and_copy_counts_as_ours():
    folder = DATA / "format-1/791f39f/batch"
    others = {path for path in folder.rglob("*") if path.is_file()}
    others -= {*outputs_before_manifest(folder), *folder.glob("results/*")}
    assert {path.name for path in others} == {"adjustments.csv", "batch.json", "changes.csv"}
