"""Turns the notebooks among a student's files into the files that they stand for."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePosixPath

from pytest_cudagrader.system.limits import MIB
from pytest_cudagrader.system.notebooks import BrokenNotebook, read_notebook, script_name

MOST_NOTEBOOKS = 20
# Its outputs may hold many pictures.
LARGEST_NOTEBOOK = 64 * MIB


def files_from(
    notebooks: Mapping[str, Callable[[], bytes]],
    entries: Sequence[str],
    is_wanted: Callable[[str], bool],
    is_starter: Callable[[bytes], bool],
) -> dict[str, tuple[str, bytes]]:
    """Each file that the notebooks stand for, with the path of the one that it comes from.

    A notebook counts if its script `is_wanted` by name, or if it writes one of the `entries`. One
    that does that, and has no kernel of its own, only builds and runs the file. Raises
    BrokenNotebook for a wanted one.
    """
    found: dict[str, tuple[str, bytes]] = {}
    # The likeliest come last, and so replace what the others write.
    paths = sorted(notebooks, key=lambda path: (is_wanted(script_name(path)), -len(path), path))
    for path in paths[-MOST_NOTEBOOKS:]:
        script, home = script_name(path), PurePosixPath(path).parent
        try:
            notebook = read_notebook(path, notebooks[path]())
        except BrokenNotebook:
            if is_wanted(script):
                raise
            continue
        written, has_work = dict[str, bytes](), False
        for name, data in notebook.files.items():
            entry = next(
                (e for e in entries if PurePosixPath(e).name == PurePosixPath(name).name), ""
            )
            has_work |= bool(entry) and not is_starter(data)
            # It lies where the entry file belongs, unless it names that file's folder too.
            place = PurePosixPath(entry).name if entry and name != entry else name
            written[str(home / place)] = data
        is_work = is_wanted(script) and (not has_work or b"cuda.jit" in notebook.script)
        if is_work or has_work:
            own = ({script: notebook.script} if is_work else {}) | written
            found |= {name: (path, data) for name, data in own.items()}
    return found
