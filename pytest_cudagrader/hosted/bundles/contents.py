"""Chooses which files of an assignment's folder students get."""

import posixpath
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pytest_cudagrader.grader.course.assignment import Assignment
from pytest_cudagrader.grader.course.layout import CASES_FILE, MODEL_RESULTS, is_built
from pytest_cudagrader.hosted.bundles.texts import texts_in
from pytest_cudagrader.system.errors import UsageError

HANDOUT = "README.md"
PAGE_SUFFIXES = (".md", ".markdown", ".html", ".htm", ".ipynb")
# Python and file managers create these. Names that start with a dot are ignored too.
IGNORED = ("__pycache__", "thumbs.db", "desktop.ini")


class _LinkParser(HTMLParser):
    """Collects the targets of a page's links and pictures."""

    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        for name, value in attrs:
            if value and name in ("href", "src", "data", "poster"):
                self.targets.append(value)
            elif value and name == "srcset":
                self.targets += [word for part in value.split(",") for word in part.split()[:1]]


def _linked_paths(page: str, data: bytes, home: str) -> Iterator[str]:
    """The paths that a page links, relative to `home`, which is its assignment's folder."""
    from markdown_it import MarkdownIt  # Only a release needs it.

    parser = _LinkParser()
    for _, text in texts_in(page, data):
        is_html = page.casefold().endswith((".html", ".htm"))
        parser.feed(text if is_html else MarkdownIt("commonmark").enable("table").render(text))
    for target in parser.targets:
        if ":" not in target.partition("/")[0] and not target.startswith("//"):
            # As on GitHub, a path that starts with a slash starts at the top of the repository.
            path = unquote(urlsplit(target).path).replace("\\", "/")
            whole = posixpath.normpath(posixpath.join(home, posixpath.dirname(page), path))
            if path and whole.startswith(f"{home}/"):
                yield whole.removeprefix(f"{home}/")


def _files_in(assignment: Assignment) -> dict[str, Path]:
    """The files of the assignment's folder, without what its own build or a release has left."""
    folder, layout, found = assignment.folder, assignment.layout, {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        is_junk = path.suffix == ".pyc" or any(
            p[0] == "." or p.casefold() in IGNORED for p in name.parts
        )
        is_left = layout.has_commands and (str(name) == MODEL_RESULTS or is_built(path, folder))
        if (is_junk or is_left) and not any(
            name.as_posix() in own.provided for own in assignment.layouts
        ):
            continue
        if path.is_symlink():
            raise UsageError(f"{path} is a link, which could lead to a secret; copy the file in")
        if path.is_file():
            found[name.as_posix()] = path
    return found


def public_files(assignment: Assignment) -> dict[str, bytes]:
    """The handout with the files that it links, the starters, the cases and the provided files.

    A link to a folder stands for all that it holds, and a linked page may link further files.
    """
    paths, home = _files_in(assignment), f"/assignments/{assignment.name}"
    waiting = [name for name in paths if name.casefold() == HANDOUT.casefold()]
    files = dict[str, bytes]()
    while waiting:
        if (name := waiting.pop()) not in files:
            files[name] = paths[name].read_bytes()
            if name.casefold().endswith(PAGE_SUFFIXES):
                for linked in _linked_paths(name, files[name], home):
                    waiting += [path for path in paths if f"{path}/".startswith(f"{linked}/")]
    named = {CASES_FILE}.union(
        *((*own.students_files, *own.provided) for own in assignment.layouts)
    )
    files |= {name: path.read_bytes() for name, path in paths.items() if name in named}
    return files


def other_files(assignment: Assignment, public: dict[str, bytes]) -> dict[str, Path]:
    """The files in the assignment's folder that are not among the `public` ones."""
    return {n: path for n, path in _files_in(assignment).items() if n not in public}
