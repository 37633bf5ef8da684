"""Recognises a download's layout from all its names, and splits it by that layout's rules."""

from collections.abc import Sequence

from pytest_cudagrader.batch.roster.file_names import COMPACT_DATE, SEPARATED_DATE
from pytest_cudagrader.batch.roster.layouts import blackboard, canvas, gradescope, moodle, plain
from pytest_cudagrader.batch.roster.layouts.canvas_lookalikes import Lookalikes
from pytest_cudagrader.batch.roster.people import Person
from pytest_cudagrader.batch.roster.submissions import Item, Submission
from pytest_cudagrader.grader.sources.wanted import Wanted
from pytest_cudagrader.system.errors import UsageError

TITLES = {
    "gradescope": "Gradescope's export",
    "moodle": "Moodle's download",
    "blackboard": "Blackboard's download",
    "canvas": "Canvas's download",
    "folders": "a folder or archive for each student",
    "files": "a file for each student",
}
FITS = {
    "gradescope": gradescope.fits,
    "moodle": moodle.fits,
    "blackboard": blackboard.fits,
    "canvas": canvas.fits,
}


def has_lms_name(item: Item) -> bool:
    """Whether an item's name is in the form that an LMS gives to the files of a download."""
    patterns = canvas.NAME, moodle.NAME, blackboard.NAME
    return item.name == gradescope.METADATA or any(p.fullmatch(item.name) for p in patterns)


def _is_dated(item: Item) -> bool:
    """Whether the numbers that could pass for Canvas's are a date, as in name_2026_10_05.zip."""
    found = canvas.NAME.fullmatch(item.name)
    return bool(found and SEPARATED_DATE.match(item.name, found.start("id")))


def _canvas_items(items: Sequence[Item], wanted: Wanted, known: Sequence[Person]) -> list[Item]:
    """The items that come from Canvas. Other names have two numbers too, so evidence is needed."""
    alike = [item for item in items if canvas.fits(item) and not _is_dated(item)]
    found = [match for item in alike if (match := canvas.NAME.fullmatch(item.name))]
    against = canvas.contradictions(alike, known)
    users = {person.canvas for person in known}
    is_proven = any(match["late"] or match["id"] in users for match in found)
    if all(map(plain.fits, alike)) and not is_proven:
        # These are archives, so treating each as a submission cannot lose or merge any work.
        is_outnumbered = sum(map(plain.fits, items)) >= 2 * len(alike)
        all_dated = all(COMPACT_DATE.fullmatch(match["id"]) for match in found)
        if is_outnumbered or all_dated or 2 * len(against) > len(alike):
            return []
    lookalikes = Lookalikes(alike, wanted, known)
    if lookalikes.mostly_not_canvas(against):
        return []
    if against := against or lookalikes.ambiguous:
        raise UsageError(
            f"the names are like those of a download from Canvas, but {against[min(against)]}. "
            "If they are Canvas's, give its gradebook with --canvas, or --layout canvas. If each "
            "file is another student's, give --layout files"
        )
    return alike


def _recognise(
    items: Sequence[Item], wanted: Wanted, known: Sequence[Person]
) -> tuple[str, list[Item]]:
    """The layout that explains most names, and the items that it explains."""
    found = {name: list(filter(fits, items)) for name, fits in FITS.items()}
    if not any(item.file for item in found["gradescope"]):
        found["gradescope"] = []
    # A student's own file may be named like anything, and Blackboard's names have numbers too.
    distinct = {item.name for name in found if name != "canvas" for item in found[name]}
    if len(distinct) >= len(found["canvas"]) / 2:
        items = [item for item in items if item.name not in distinct]
    found["canvas"] = _canvas_items(items, wanted, known)
    layout = max(found, key=lambda name: len(found[name]))
    explained = {item.name for item in found[layout]}
    for other, fitting in found.items():
        if unexplained := [item.name for item in fitting if item.name not in explained]:
            raise UsageError(
                f"{min(explained)} is from {TITLES[layout]}, but {unexplained[0]} from {TITLES[other]}. "
                "Grade one download, and then the other with --add"
            )
    return (layout, found[layout]) if explained else ("folders", [])


def _chosen(items: Sequence[Item], layout: str) -> list[Item]:
    """The items that the layout named by `--layout` explains."""
    if layout in ("folders", "files"):
        return []
    fitting = list(filter(FITS[layout], items))
    if not any(item.file or layout != "gradescope" for item in fitting):
        raise UsageError(f"--layout {layout} was given, but no name is as in {TITLES[layout]}")
    return fitting


def split(
    items: Sequence[Item], wanted: Wanted, known: Sequence[Person], layout: str | None
) -> tuple[list[Submission], list[str], str]:
    """Splits a download by `layout`, or by the layout that its names show.

    Returns the submissions, the names that belong to nobody, and the layout in words. In any layout,
    a further folder, archive or source file is another submission, as when work came by email.
    """
    layout, fitting = (
        (layout, _chosen(items, layout)) if layout else _recognise(items, wanted, known)
    )
    if layout == "canvas":
        submissions = canvas.split(fitting, wanted, known)
    elif layout == "blackboard":
        submissions = blackboard.split(fitting, known)
    else:
        splitters = {"gradescope": gradescope, "moodle": moodle}
        submissions = splitters[layout].split(fitting) if fitting else []
    explained = {item.name for item in fitting}
    rest = [item for item in items if item.name not in explained]
    containers = list(filter(plain.fits, rest))
    others = 0 if layout == "files" else len(submissions) + len(containers)
    loose = plain.loose_submissions(rest, wanted, known, others)
    further = plain.split(containers + loose, wanted)
    title = TITLES[layout if submissions else "folders" if containers else "files"]
    if submissions and containers:
        title += f", and {len(containers)} more in a folder or archive each"
    if loose and (submissions or containers):
        title += f", and {len(further) - len(containers)} more in a single file each"
    taken = {item.name for item in containers + loose}
    ignored = [item.name for item in rest if item.name not in taken]
    return sorted(submissions + further, key=lambda s: s.origin), ignored, title
