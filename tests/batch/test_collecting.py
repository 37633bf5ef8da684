"""Each student's work is found however it was packed, and bad packing costs only its owner."""

import json
import subprocess
import tarfile
import zipfile

import pytest

from pytest_cudagrader.batch.roster.downloads import Source
from pytest_cudagrader.batch.roster.people import Person
from pytest_cudagrader.batch.roster.students import gather, with_logins
from pytest_cudagrader.grader.course.layout import Layout
from pytest_cudagrader.grader.sources import archives
from pytest_cudagrader.grader.sources.members import NotCollected
from pytest_cudagrader.grader.sources.snapshot import write_files
from pytest_cudagrader.system.errors import UsageError
from tests.support.archives import tarred, wanting, zipped

WANTED = wanting("A3", Layout("rmm.py"), b"starter")
WORK = {"rmm.py": b"work"}


def both(first, second):
    """What is collected of two versions, which are b"one" and b"two"."""
    names = json.dumps([first, second]).encode()
    return {
        "rmm.py": b"one",
        "other-candidates/2/rmm.py": b"two",
        "other-candidates/names.json": names,
    }


def collect(path, roster=None, commits=None):
    found = {}
    with Source(path, WANTED, path / "out") as source:
        for student in gather(with_logins(source.submissions, "A3"), roster, commits):
            try:
                found[student.person.label] = dict(student.work(WANTED).files)
            except NotCollected as trouble:
                found[student.person.label] = trouble.status
    return found


@pytest.fixture(params=["folder", "zip", "wrapped zip"])
def source(request, tmp_path):
    def make(files):
        if request.param == "folder":
            write_files(files, tmp_path / "class")
            return tmp_path / "class"
        wrapper = "A3 submissions/" * (request.param != "zip")
        litter = {"__MACOSX/._x": b"x", f"{wrapper}.DS_Store": b"x"}
        (tmp_path / "class.zip").write_bytes(
            zipped({wrapper + n: d for n, d in files.items()} | litter)
        )
        return tmp_path / "class.zip"

    return make


SUBMISSIONS = {
    "plain": (lambda: {"rmm.py": b"work", "notes.pdf": b"x"}, WORK),
    "helpers": (
        lambda: {"w/rmm.py": b"work", "w/lib/k.py": b"k", "x.py": b"x"},
        WORK | {"lib/k.py": b"k"},
    ),
    "case": (lambda: {"A3/RMM.PY": b"work"}, WORK),
    "suffix": (lambda: {"rmm (2).py": b"work"}, WORK),
    "utf-16": (lambda: {"rmm.py": "work".encode("utf-16")}, WORK),
    "clone": (
        lambda: {"assignments/A3/rmm.py": b"one", "rmm.py": b"two", ".git/rmm.py": b"x"},
        both("assignments/A3/rmm.py", "rmm.py"),
    ),
    "beside the starter": (
        lambda: {"assignments/A3/rmm.py": b"starter\r\n", "mine/rmm.py": b"work"},
        WORK,
    ),
    "only the starter": (lambda: {"rmm.py": b"starter"}, {"rmm.py": b"starter"}),
    "same twice": (lambda: {"a/rmm.py": b"work", "b/rmm.py": b"work"}, WORK),
    "zip": (lambda: {"a.ZIP": zipped({"a\\rmm.py": b"work", "__MACOSX/a/._rmm.py": b"x"})}, WORK),
    "tar in zip": (lambda: {"a.zip": zipped({"b.tar.gz": tarred({"./rmm.py": b"work"})})}, WORK),
    "environment": (
        lambda: {"a.tgz": tarred(WORK | {"env/pyvenv.cfg": b"x", "env/bin/python": None})},
        WORK,
    ),
    "nothing": (lambda: {"report.pdf": b"x"}, "missing"),
    "uuid": (lambda: {"rmm-3c9e1b52-77aa-4d10-9a3e-5b2f0c8d1e44.py": b"work"}, WORK),
    "saved as text": (lambda: {"rmm.py.txt": b"work"}, WORK),
    "near miss": (lambda: {"rmm.py": b"starter", "A3_rmm_final.py": b"work"}, WORK),
    "near miss gives way": (lambda: WORK | {"rmm2.py": b"x"}, WORK | {"rmm2.py": b"x"}),
    "two near misses": (
        lambda: {"rmm_v2.py": b"one", "rmm_v1.py": b"two"},
        both("rmm_v2.py", "rmm_v1.py"),
    ),
    "only a test": (lambda: {"test_rmm.py": b"x", "assignments/A4/rmm_2.py": b"x"}, "missing"),
    "rar": (lambda: {"rmm.py": b"starter", "work.RAR": b"Rar!"}, "refused"),
    "7z beside the work": (lambda: WORK | {"data.7z": b"7z"}, WORK),
    "two versions": (
        lambda: {"a/rmm.py": b"one", "b/rmm.py": b"two"},
        both("a/rmm.py", "b/rmm.py"),
    ),
    "a copy differs": (
        lambda: {"rmm.py": b"one", "rmm (1).py": b"two"},
        both("rmm.py", "rmm (1).py"),
    ),
    "escaping zip": (lambda: {"a.zip": zipped(WORK | {"../../x.py": b"x"})}, "refused"),
    "absolute tar": (lambda: {"a.tar.gz": tarred(WORK | {"/tmp/x.py": b"x"})}, "refused"),
    "link in zip": (lambda: {"a.zip": zipped({"rmm.py": None})}, "refused"),
    "link in tar": (lambda: {"a.tgz": tarred(WORK | {"x": None})}, "refused"),
    "hard link": (lambda: {"a.tgz": tarred({"rmm.py": None}, tarfile.LNKTYPE)}, "refused"),
    "zip bomb": (lambda: {"a.zip": zipped(WORK | {"x": bytes(33 << 20)})}, "refused"),
    "bzip2": (lambda: {"a.zip": zipped(WORK, zipfile.ZIP_BZIP2)}, "refused"),
    "tar bomb": (lambda: {"a.tgz": tarred(WORK | {"x": bytes(129 << 20)})}, "refused"),
    "nested": (
        lambda: {"a.zip": zipped({"b.zip": zipped({"c.zip": zipped({"d.zip": zipped(WORK)})})})},
        "refused",
    ),
    "damaged": (lambda: {"a.zip": zipped(WORK)[:40]}, "refused"),
    "not an archive": (lambda: {"a.tar": b"text"}, "refused"),
    "file and folder": (
        lambda: {"a.zip": zipped(WORK | {"k.py": b"k", "k.py/x.py": b"x"})},
        "refused",
    ),
}


@pytest.mark.parametrize(("files", "expected"), SUBMISSIONS.values(), ids=SUBMISSIONS)
def test_one_students_packing(source, files, expected):
    everybody = {f"s1/{name}": data for name, data in files().items()} | {"s2/rmm.py": b"work"}
    assert collect(source(everybody)) == {"s1": expected, "s2": WORK}


def test_a_canvas_download(source):
    files = {
        "one_101_9_rmm.py": b"old",
        "one_101_12_rmm-1.py": b"work",
        "one_101_13_my_helper-2.py": b"h",
        "two_LATE_102_14_a3_final-1.zip": zipped({"a3/rmm.py": b"work"}),
        "three_103_text.html": b"x",
        "LATE_anon_aB3dE_15_Rmm.py": b"work",
    }
    assert collect(source(files)) == {
        "one_101": WORK | {"my_helper.py": b"h"},
        "two_102": WORK,
        "three_103": "missing",
        "anon_aB3dE": WORK,
    }


def test_a_moodle_download(source):
    files = {
        "Élève Un_7_assignsubmission_file/rmm.py": b"work",
        "Élève Un_7_assignsubmission_onlinetext/onlinetext.html": b"x",
        "Élève Un_8_assignsubmission_file_/w.zip": zipped(WORK),
        "A_B_9_assignsubmission_file_rmm.py": b"work",
        "A_B_9_assignsubmission_file_k_1_2_x.py": b"k",
    }
    assert collect(source(files)) == {
        "Élève Un_7": WORK,
        "Élève Un_8": WORK,
        "A_B_9": WORK | {"k_1_2_x.py": b"k"},
    }


def test_bad_members_of_the_download_itself_cost_only_their_owners(tmp_path):
    files = {
        "s1/../../x.py": b"x",
        "s1/rmm.py": b"w",
        "s2/rmm.py": None,
        "s3/rmm.py": b"work",
        "../y": b"y",
    }
    (tmp_path / "a.zip").write_bytes(zipped(files | {"s_4_5_../../x.py": b"x"}))
    assert collect(tmp_path / "a.zip") == {
        "s1": "refused",
        "s2": "refused",
        "s3": WORK,
        "s_4": "refused",
    }
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


def test_links_in_folders_are_refused(tmp_path):
    write_files({f"{name}/rmm.py": b"work" for name in ("s1", "s2")}, tmp_path)
    (tmp_path / "s2/lib").symlink_to(tmp_path / "s1")
    (tmp_path / "s3").symlink_to(tmp_path / "s1")
    assert collect(tmp_path) == {"s1": WORK, "s2": "refused", "s3": "refused"}


def test_clones_are_graded_as_of_their_commits(tmp_path):
    commits = []
    for name in ("s1", "s2", "s3", "s4"):
        clone = tmp_path / f"gpu-a3-{name}"
        write_files({"assignments/A3/rmm.py": b"work"}, clone)
        if name == "s2":
            (clone / "link").symlink_to("/")
        script = (
            "git init -q; git add .; git -c user.name=s -c user.email=s@example.org commit -qm m"
        )
        script += "; git rev-parse HEAD"
        commit = subprocess.run(
            ["sh", "-ec", script], cwd=clone, capture_output=True, text=True, check=True
        ).stdout
        commits += [
            (Person(name, handles=(name,)), commit.strip() if name != "s3" else "f" * 40)
        ] * (name != "s4")
        write_files({"assignments/A3/rmm.py": b"late"}, clone)
    assert list(collect(tmp_path, commits=commits).values()) == [
        WORK,
        "refused",
        "missing",
        "missing",
    ]
    assert collect(tmp_path)["gpu-a3-s1"] == {"rmm.py": b"late"}


def test_a_roster_shows_missing_duplicate_and_ambiguous_work(tmp_path):
    names = {
        "s1": "First One",
        "s2": "",
        "s3": "",
        "s4": "Same Name",
        "s5": "Same Name",
        "s6": "Élève Six",
        "s7": "",
    }
    roster = [Person(login, name, (login, f"{login}@example.org")) for login, name in names.items()]
    write_files(
        {
            "a3-S1/rmm.py": b"work",
            "s2/rmm.py": b"one",
            "s2.zip": zipped({"rmm.py": b"two"}),
            "namesame_77_1_rmm.py": b"work",
            "sixeleve_78_2_rmm.py": b"work",
            "a3-other-s3/rmm.py": b"work",
            "s7/rmm.py": b"work",
            "s7.zip": zipped(WORK),
        },
        tmp_path,
    )
    assert collect(tmp_path, roster) == {
        **dict.fromkeys(("s1", "s6", "s7", "namesame_77", "a3-other-s3"), WORK),
        **{"s2": "duplicate", "s3": "missing", "s4": "ambiguous", "s5": "ambiguous"},
    }


@pytest.mark.parametrize(
    ("name", "words"),
    [("none", "cannot read"), ("rmm.py", "as a folder or a zip"), ("", "is one submission")],
)
def test_a_wrong_source_is_named(tmp_path, name, words):
    write_files(WORK, tmp_path)
    with pytest.raises(UsageError, match=words):
        collect(tmp_path / name)


@pytest.mark.parametrize("name", ["work.tgz", "WORK.TGZ", "renamed.zip"])
def test_a_tar_file_counts_at_its_unpacked_size_under_any_name(tmp_path, monkeypatch, name):
    monkeypatch.setattr(archives, "ARCHIVE_BYTES", 10_000)
    for student, size in (("small", 1000), ("large", 20_000)):
        packed = tarred({"padding.pdf": bytes(size), "inner.zip": zipped(WORK)})
        write_files({f"{student}/{name}": packed}, tmp_path)
    assert collect(tmp_path) == {"small": WORK, "large": "refused"}
