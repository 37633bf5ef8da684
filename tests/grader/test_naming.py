"""Which names pass for the assignment's file."""

import pytest

from pytest_cudagrader.grader.course.layout import Layout
from pytest_cudagrader.grader.sources.file_names import is_copy, is_near_miss
from pytest_cudagrader.grader.sources.members import NotCollected, folder_members
from pytest_cudagrader.grader.sources.submission_files import locate
from tests.support.archives import wanting


@pytest.mark.parametrize("name", ["lab-1.py", "Lab-1-2.py", "lab-1 (3).PY", "lab-1 - Copy.py"])
def test_a_wanted_name_may_itself_look_like_a_copys(name):
    assert is_copy(name, "lab-1.py") and not is_copy("lab-2.py", "lab-1.py")


@pytest.mark.parametrize(
    "name",
    [
        *("scan2.py.txt", "scan2.py.py", "scan2.txt", "scan2", "scan2.py-1.txt", "Scan_2.py"),
        *("scan2_s1.py", "Copy of scan2.py", "hw3-scan2-final.py", "sacn2.py", "scans2.py"),
    ],
)
def test_near_misses(name):
    assert is_near_miss(name, "scan2.py")


@pytest.mark.parametrize(
    "name",
    [
        *("scan3.py", "scan.py", "scan22.py", "test_scan2.py", "scan2.pdf", "scan2.pyc"),
        *("scan2_notes.txt", "solution.py", "scanner2.py"),
    ],
)
def test_other_files(name):
    assert not is_near_miss(name, "scan2.py")


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [("w.7z", b"x", "w.7z is a 7z archive"), ("w.zip", b"Rar!\x1a", "w.zip is a rar archive")],
)
def test_an_archive_that_we_cannot_open_is_named(tmp_path, name, data, words):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(NotCollected, match=words):
        locate(folder_members(tmp_path), wanting("A3", Layout("rmm.py"), b""))
