"""Writes the repository that students get. It grades by itself, and holds nothing secret."""

from pathlib import Path

from pytest_cudagrader.grader.authoring.documents import GITIGNORE, new_folder
from pytest_cudagrader.grader.course.assignment import Assignment
from pytest_cudagrader.grader.sources.snapshot import write_files
from pytest_cudagrader.hosted.bundles import shared_files
from pytest_cudagrader.system.resources import top_file
from pytest_cudagrader.system.toolchain import IN_DOCKER

README = """# {heading}

The task is in [assignments/{name}/README.md](assignments/{name}/README.md). Write your solution in
{files}.

With Python 3.11 to 3.14, set up once, in this folder:

    python3 -m venv .venv
    source .venv/bin/activate    # on Windows: .venv\\Scripts\\activate
    pip install -r requirements.txt

Then grade your work as often as you like. You need no GPU.

    pytest --assignment {name} --grade-html report.html

`cudagrader watch {name}` does that on every save, and GitHub on every push.

On a Mac or Windows on ARM, that grade is an estimate. With Docker running, this gives the exact mark:

    {in_docker}
"""
ABOUT_CPP = """
CUDA C++ needs that command, or Linux or WSL with g++. `cudagrader doctor` says what is missing.
"""
ABOUT_NOTEBOOK = """
Or work in the notebook in `assignments/{name}`. It needs nothing else: in Colab, choose File, Upload notebook.
"""


def write_release(assignment: Assignment, target: Path, with_notebook: bool = False) -> None:
    """Writes the starter repository: the task, the grader to install, and a GitHub workflow."""
    name, course = assignment.name, assignment.course
    paths = " or ".join(f"`assignments/{name}/{layout.file}`" for layout in assignment.layouts)
    readme = README.format(heading=assignment.heading, name=name, files=paths, in_docker=IN_DOCKER)
    readme += ABOUT_CPP if assignment.takes_cpp else ""
    readme += ABOUT_NOTEBOOK.format(name=name) if with_notebook else ""
    with new_folder(target) as draft:
        shared_files.write_public_course(assignment, draft)
        pins = shared_files.requirements_of(course, assignment.takes_cpp)
        shared_files.write_requirements(draft, pins, course.grader_url)
        files = {
            "README.md": readme.encode(),
            "pytest.ini": b"[pytest]\n",
            ".gitignore": f"{GITIGNORE}/report.html\n".encode(),
            "compose.yaml": shared_files.script("compose.yaml", name),
            ".github/workflows/classroom.yml": shared_files.script("classroom.yml", name),
            ".github/actions/cudagrader/action.yml": top_file("action.yml").read_bytes(),
        }
        write_files(files, draft)
        if with_notebook:  # nbformat is slow to import.
            from pytest_cudagrader.hosted.bundles.starter_notebook import write_starter_notebook

            write_starter_notebook(assignment, draft)
