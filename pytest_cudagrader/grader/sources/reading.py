"""Reads a submission before it runs, so that it cannot change or depend on its own folder."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath

from pytest_cudagrader.grader.course.assignment import Assignment
from pytest_cudagrader.grader.course.layout import Layout
from pytest_cudagrader.grader.sources import languages
from pytest_cudagrader.grader.sources.data_files import choose_data, is_data
from pytest_cudagrader.grader.sources.encoding import for_python
from pytest_cudagrader.grader.sources.imports import borrowed
from pytest_cudagrader.grader.sources.languages import CHANGED, UNTOUCHED, Standing
from pytest_cudagrader.grader.sources.notebooks import LARGEST_NOTEBOOK, files_from
from pytest_cudagrader.grader.sources.snapshot import MOST_BYTES, Files, files_in, read_sources
from pytest_cudagrader.records.findings import Finding, Refused, our_failure
from pytest_cudagrader.system.decoding import NotText, decode
from pytest_cudagrader.system.notebooks import NOTEBOOK, BrokenNotebook, script_name
from pytest_cudagrader.system.text import as_text


@dataclass(frozen=True)
class Snapshot:
    """A student's own files, without those that the course's replace, and the layout that they are in.

    `failure` is why they cannot be run, and `error` is a fault of our own.
    """

    layout: Layout
    files: Files = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    failure: Finding | None = None
    error: Finding | None = None


def _missing(folder: Path, name: str, paths: Mapping[str, Path]) -> Refused:
    """The refusal for a missing entry file, with the likeliest remedy."""
    present = {entry.name.lower(): entry.name for entry in sorted(folder.iterdir())}
    nested = [path for path in paths if PurePosixPath(script_name(path)).name == Path(name).name]
    if (folder / name).is_symlink():
        remedy, found = "replace-link", ""
    elif nested:
        remedy, found = "move-to" if "/" in name else "move-up", nested[0]
    else:
        scripts = {script_name(lower): own for lower, own in present.items()}
        close = difflib.get_close_matches(name.lower(), scripts, 1, 0.6)
        held = ", ".join(list(present.values())[:8]) or "nothing"
        remedy, found = ("rename", scripts[close[0]]) if close else ("folder-holds", held)
    if remedy != "folder-holds" and NOTEBOOK.search(found) and name.endswith(".py"):
        name = f"{name[:-3]}.ipynb"
    return Refused("interface", "missing-file", remedy, name=name, found=as_text(found, 350))


def _notebook_at(path: Path) -> bytes:
    if path.stat().st_size > LARGEST_NOTEBOOK:
        raise BrokenNotebook(
            f"{path.name} has over {LARGEST_NOTEBOOK >> 20} MiB; clear its outputs"
        )
    return path.read_bytes()


def _open_notebooks(
    files: dict[str, bytes], paths: Mapping[str, Path], entries: Sequence[str], standing: Standing
) -> list[str]:
    """Add the files that notebooks stand for, unless an entry file has work in it. Returns notes."""
    notebooks = {n: partial(_notebook_at, path) for n, path in paths.items() if NOTEBOOK.search(n)}
    stems = {
        str(PurePosixPath(entry).with_suffix(".py")).casefold(): entry for entry in entries[::-1]
    }
    named = [name for name in notebooks if script_name(name).casefold() in stems]
    best = max(entries, key=lambda entry: standing(files.get(entry)))
    if standing(files.get(best)) == CHANGED:
        return [f"{best} was graded. To have {name} graded, delete {best}" for name in named[:1]]
    try:
        found = files_from(
            notebooks,
            entries,
            lambda script: stems.get(script.casefold(), "").endswith(".py"),
            lambda text: standing(text) == UNTOUCHED,
        )
    except BrokenNotebook as broken:
        raise Refused("interface", "broken-notebook", detail=str(broken)) from None
    for name, (_, data) in found.items():
        name = stems.get(name.casefold(), name)
        if name not in entries or standing(data) >= standing(files.get(name)):
            files[name] = data
    return []


def _module_at(root: Path, name: str) -> bytes | None:
    path = root / name
    is_inside = path.is_file() and path.resolve().is_relative_to(root)
    is_usable = is_inside and path.stat().st_size < MOST_BYTES // 100
    return for_python(path.read_bytes()) if is_usable else None


def _take(folder: Path, layouts: Sequence[Layout], standing: Standing, name: str) -> Snapshot:
    paths = files_in(folder)
    files = read_sources(paths)
    notes = _open_notebooks(files, paths, [layout.file for layout in layouts], standing)
    layout = languages.choose_layout(layouts, files, standing)
    try:
        decode(files[layout.file], layout.file)
    except KeyError:
        return Snapshot(layout, failure=_missing(folder, layout.file, paths).finding)
    except NotText:
        return Snapshot(layout, failure=Finding.of("interface", "not-text", name=layout.file))
    whole = folder.resolve()
    home = f"assignments/{name}" if whole.parts[-2:] == ("assignments", name) else ""
    files |= borrowed(files, home, name, partial(_module_at, whole.parent.parent))
    sizes = {n: path.stat().st_size for n, path in paths.items() if is_data(n) and n not in files}
    data, left_out = choose_data(
        {n: s for n, s in sizes.items() if not layout.is_replaced(n)}, files.values()
    )
    files |= {n: paths[n].read_bytes() for n in data}
    own = {n: text for n, text in files.items() if not layout.is_replaced(n)}
    return Snapshot(layout, own, tuple(f"{as_text(note, 600)}." for note in notes + left_out))


def take_snapshot(
    folder: Path, layouts: Sequence[Layout], standing: Standing | None = None, assignment: str = ""
) -> Snapshot:
    """Read the work in a folder. Links are left out."""
    standing = standing or (lambda text: languages.ABSENT if text is None else CHANGED)
    try:
        return _take(folder, layouts, standing, assignment)
    except Refused as refusal:
        return Snapshot(layouts[0], failure=refusal.finding)
    except OSError as fault:
        return Snapshot(layouts[0], error=our_failure(fault))


def snapshot_of(assignment: Assignment, folder: Path) -> Snapshot:
    standing = languages.standing_in(assignment, folder)
    return take_snapshot(folder, assignment.layouts, standing, assignment.name)
