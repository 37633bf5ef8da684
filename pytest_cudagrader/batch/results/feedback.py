"""Packs the students' pages into zip files for Canvas's and Moodle's bulk feedback upload."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from pytest_cudagrader.batch.results.entries import Entry
from pytest_cudagrader.batch.results.folder import BatchFolder
from pytest_cudagrader.batch.roster.people import Person

PAGE = "report.html"
ADVICE = {
    "canvas": 'To return the reports, give canvas-feedback.zip to "Re-upload submissions".',
    "moodle": (
        'To return the reports, give moodle-feedback.zip to "Upload multiple feedback files in a '
        'zip".'
    ),
}
# Canvas shows a re-uploaded file under the name of the student's own upload, such as rmm.py.
RENAME = f"<!-- This is your report. To read it, rename this file {PAGE} and open it. -->\n"
# Makes the page for one student, or for a whole team.
PageMaker = Callable[[Sequence[Entry]], str]


def _canvas_name(entry: Entry) -> str:
    """Canvas reads the first two all-digit parts of a name as the user and their attachment.

    See `infer_comment_context_from_filename` in its model of an assignment.
    """
    info = entry.submission
    if not (info and info.system == "canvas" and info.attachment):
        return ""
    name = info.names[0].rpartition("_")[0]
    if name != "anon":
        name = re.sub(r"^(?=\d*$)", "x", re.sub(r"[\W_]", "", name))
    return f"{name}_{info.number}_{info.attachment}_{PAGE}"


def _moodle_name(entry: Entry, in_worksheet: Person | None) -> str:
    """Moodle splits a folder's name at underscores, and reads the second part as the number.

    That is a participant's, or in team work a group's, as in the download. See
    `get_participant_mapping` in mod/assign/feedback/file/importziplib.php.
    """
    person = entry.person.merged_with(in_worksheet) if in_worksheet else entry.person
    if entry.submission and entry.submission.system == "moodle":
        name, number = (entry.submission.names[0].rpartition("_")[0], entry.submission.number)
    elif person.moodle and not (in_worksheet or person).group:
        name, number = person.name, person.moodle
    else:
        return ""
    name = re.sub(r"[^\w -]", "", name).replace("_", " ").strip() or "Participant"
    return f"{name}_{number}_assignsubmission_file/{PAGE}"


def write_feedback(
    folder: BatchFolder, graded: Sequence[Entry], worksheet: Mapping[str, Person], page: PageMaker
) -> list[str]:
    """Writes a zip file for each LMS that work came from, and returns how to upload them.

    `worksheet` maps a label to its person in Moodle's worksheet. A team gets one page, without the
    adjustments that were made for only some of its members.
    """
    teams = defaultdict(list)
    for entry in (entry for entry in graded if entry.team):
        teams[entry.stored_as].append(entry)
    names = {
        "canvas": list(map(_canvas_name, graded)),
        "moodle": [_moodle_name(entry, worksheet.get(entry.person.label)) for entry in graded],
    }
    advice = []
    for system, file_names in names.items():
        path = folder.path / f"{system}-feedback.zip"
        if not (readers := {name: e for name, e in zip(file_names, graded, strict=True) if name}):
            folder.outputs.remove(path)
            continue
        with (
            folder.outputs.writing(path) as file,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as out,
        ):
            for name, entry in readers.items():
                text = page(teams[entry.stored_as] if entry.team else [entry])
                out.writestr(name, RENAME + text if system == "canvas" else text)
        advice.append(ADVICE[system])
    return advice
