"""A course keeps its own files and folders, and calls the student's code through an adapter."""

import shutil
import zipfile

import pytest

from pytest_cudagrader.grader.course.layout import Layout
from pytest_cudagrader.grader.sources.members import folder_members
from pytest_cudagrader.grader.sources.submission_files import locate
from pytest_cudagrader.hosted.bundles import autograders, starter_repository
from pytest_cudagrader.system.errors import UsageError
from tests.support.archives import wanting
from tests.support.course import cudagrader
from tests.support.programs import DATA
from tests.support.small_course import kinds, said

TASK = "Task(lambda x: 2 * x, [ints()])"
KEYS = 'file = "lib/ops.py"\nprovided = ["lib", "factor.txt"]\nadapter = "adapter.py"'
PROVIDED = {
    "assignments/X/adapter.py": """from numba import cuda
from lib.ops import double

def f(x):
    out = cuda.device_array_like(x)
    double(cuda.to_device(x), int(open("factor.txt").read()), out)
    return out.copy_to_host()
""",
    "assignments/X/factor.txt": "2",
    "assignments/X/lib/__init__.py": "",
    "assignments/X/lib/ops.py": "def double(x, factor, out): pass",
    "assignments/X/lib/tools.py": """from numba import cuda

@cuda.jit(device=True)
def put(out, i, value):
    out[i] = value

@cuda.jit
def unguarded(x, factor, out):
    out[cuda.grid(1)] = factor * x[cuda.grid(1)]
""",
}
OPS = """from numba import cuda
from .tools import put, unguarded

@cuda.jit
def kernel(x, factor, out):
    value = factor * x[cuda.grid(1) % x.size]
    put(out, cuda.grid(1), value)

def double(x, factor, out):
    {}
"""


@pytest.fixture
def course(small):
    small.define(TASK, rubric="sanitizer.points = 10", keys=KEYS).write(PROVIDED)
    return small


def graded(course, line):
    course.write({"work/lib/ops.py": OPS.format(line)})
    return course.grade()


def test_provided_files_replace_the_students_copies(course):
    clean = graded(course, "kernel[1, 100](x, factor, out)")
    course.write({"work/lib/TOOLS.py": "1 / 0", "work/adapter.py": "f = lambda x: 2 * x"})
    tampered = course.grade()
    assert (clean.score, tampered.score) == (110, 110)
    assert (tampered.files, tampered.submission_hash) == (("lib/ops.py",), clean.submission_hash)


@pytest.mark.parametrize(
    ("line", "kind", "place"),
    [
        ("kernel[1, 128](x, factor, out)", "out-of-bounds", 7),
        ("unguarded[1, 128](x, factor, out)", "out-of-bounds", 10),
        ("kernel[1, 64](x, factor, out)", "uninitialised", 10),
        ("put(out, 0)", "invalid-launch", 10),
    ],
)
def test_a_finding_is_at_the_students_line(course, line, kind, place):
    (finding,) = graded(course, line).findings
    assert (finding.kind, finding.file, finding.lines[0]) == (kind, "lib/ops.py", place)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("kernel[1, 128](x, factor, out)", "This happens inside the course's code, at tools.py:5."),
        ("unguarded[1, 128](x, factor, out)", "inside the course's code, at tools.py:9."),
        ("crowded[1, 100](x, out)", "This happens inside the course's code, at tools.py:5."),
        ("mixed[1, 100](x, out)", "Part of this happens inside the course's code, at tools.py:5."),
        ("own[1, 100](x, out)", ""),
    ],
)
def test_a_finding_names_the_provided_file_that_it_lies_in(course, line, words):
    bodies = {
        "crowded": "put(out, i // 2, x[i])",
        "mixed": "put(out, i, x[i])\n    x[i] = out[99 - i]",
        "own": "put(out, i, x[i])\n    x[0] = i",
    }
    kernels = "".join(
        f"\n@cuda.jit\ndef {name}(x, out):\n    i = cuda.grid(1)\n    {body}"
        for name, body in bodies.items()
    )
    finding = graded(course, line + kernels).findings[0]
    assert finding.file == "lib/ops.py" and words in finding.message, finding
    assert ("tools.py" in finding.message) == bool(words)


def test_code_that_does_not_fit_the_adapter_is_told_so(course):
    course.write({"work/lib/ops.py": "def twice(): pass"})
    grade = course.grade()
    assert (grade.score, kinds(grade)) == (0, ["crash"])
    assert "adapter.py:2 raises ImportError" in said(grade) and "starter's names" in said(grade)


@pytest.mark.parametrize("package", [{}, {"work/src/__init__.py": "from .main import f"}])
def test_a_file_in_a_folder_needs_no_adapter(small, package):
    small.define(TASK, keys='file = "src/main.py"').grade("")
    helper = (small.folder / "work/solution.py").read_text()
    small.write(
        {"work/src/helper.py": helper, "work/src/main.py": "from .helper import scaled as f"}
    )
    small.write(package)
    assert small.grade().score == 100


def test_a_file_outside_its_folder_is_graded_in_it(course):
    course.write({"work/ops.py": OPS.format("kernel[1, 100](x, factor, out)")})
    grade = course.grade()
    assert (grade.score, grade.notes[0]) == (110, "ops.py was graded as lib/ops.py.")


def test_a_provided_file_is_part_of_the_rubric(course):
    before = course.load()
    assert sorted(before.layout.provided) == [
        "adapter.py",
        "factor.txt",
        "lib/__init__.py",
        "lib/tools.py",
    ]
    course.write({"assignments/X/factor.txt": "3"})
    assert course.load().rubric_hash != before.rubric_hash


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('provided = ["../../reference/*"]', "inside the assignment's folder"),
        ('provided = ["/etc/passwd"]', "inside the assignment's folder"),
        ('provided = ["*.cuh"]', "*.cuh names no file"),
        ('provided = ["cases.py"]', "names no file"),
        ('adapter = "absent.py"', "adapter: absent.py names no file"),
        ('adapter = "broken.py"', "broken.py:2: invalid syntax"),
    ],
)
def test_a_wrong_layout_is_the_courses_error(small, keys, words):
    small.define(TASK, keys=f'file = "solution.py"\n{keys}').write(
        {"assignments/X/broken.py": "\n= ="}
    )
    with pytest.raises(UsageError) as raised:
        small.load()
    assert words in str(raised.value)


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ("ops.py helper.py", "lib/helper.py lib/ops.py"),
        ("ops-1.py tools.py", "lib/ops.py"),
        (
            "repo/lib/ops.py repo/lib/tools.py repo/main.py repo/tests/ops.py",
            "lib/ops.py main.py tests/ops.py",
        ),
    ],
)
def test_an_upload_is_put_into_the_courses_layout(small, sent, kept):
    small.write({name: f"# {name}" for name in sent.split()})
    wanted = wanting("X", Layout("lib/ops.py", None, {"lib/tools.py": b""}), b"starter")
    files = locate(folder_members(small.folder), wanted).files
    assert (list(files), files["lib/ops.py"]) == (kept.split(), f"# {sent.split()[0]}".encode())


class TestPackages:
    def test_they_are_in_the_starter_and_the_bundles(self, small, tmp_path):
        assignment = small.define(TASK, top='packages = ["rich >= 13"]').load()
        starter_repository.write_release(assignment, tmp_path / "starter")
        autograders.write_classroom50(assignment, tmp_path / "c50")
        autograders.write_gradescope(assignment, "seed", "visible", tmp_path / "gs.zip")
        for folder in (tmp_path / "starter", tmp_path / "c50", zipfile.Path(tmp_path / "gs.zip")):
            assert "rich>=13" in (folder / "requirements.txt").read_text().splitlines()
        assert "rich" in small.grade("f = lambda x: scaled(x)").versions

    @pytest.mark.parametrize(
        ("package", "words"),
        [
            ("no-such-package", "run: pip install no-such-package"),
            ("rich<1", "run: pip install 'rich<1'"),
            ("--index-url x", "should be a requirement for pip"),
        ],
    )
    def test_a_lacking_one_is_no_students_zero(self, small, package, words):
        with pytest.raises(UsageError) as raised:
            small.define(TASK, top=f'packages = ["{package}"]').grade("")
        assert words in str(raised.value)


@pytest.mark.thorough
def test_validate_release_and_batch_follow_the_layout(tmp_path):
    root = shutil.copytree(DATA / "other-course", tmp_path / "course")
    assert "Bodies is sound" in cudagrader(root, "validate", "Bodies").stdout
    assert cudagrader(root, "release", "Bodies", tmp_path / "class/whole").returncode == 0
    model = root / "reference/Bodies/orbits/forces.py"
    shutil.copy(model, tmp_path / "class/whole/assignments/Bodies/orbits")
    (tmp_path / "class/bare").mkdir()
    shutil.copy(model, tmp_path / "class/bare")
    out = tmp_path / "out"
    cudagrader(
        root, "batch", "Bodies", tmp_path / "class", "--out", out, "--runner=local", "--no-sandbox"
    )
    rows = [row.split(",")[:3] for row in (out / "grades.csv").read_text("utf-8-sig").splitlines()]
    assert rows[1:] == [["bare", "graded", "100"], ["whole", "graded", "100"]]
    kept = {path.name for path in (out / "similarity/submissions").rglob("*.py")}
    assert "forces.py" in kept and not kept & {"parts.py", "adapter.py"}
    assert (out / "similarity/base/orbits/parts.py").exists()
