"""Opens a class's folder or zip file, and splits it into submissions."""

import contextlib
import zipfile
from collections.abc import Sequence
from pathlib import Path

from pytest_cudagrader.batch.roster import nested_downloads
from pytest_cudagrader.batch.roster.layouts import detection, plain
from pytest_cudagrader.batch.roster.people import Person, PersonMatcher
from pytest_cudagrader.batch.roster.submissions import Item
from pytest_cudagrader.grader.sources import members
from pytest_cudagrader.grader.sources.members import READ_ERRORS, UNSUPPORTED_ARCHIVE, zip_members
from pytest_cudagrader.grader.sources.wanted import Wanted
from pytest_cudagrader.system.errors import UsageError
from pytest_cudagrader.system.text import first_few


class Source(contextlib.ExitStack):
    """A class's `submissions`, read from a folder or a zip file.

    `layout` says how they were read, and `ignored` names the entries that belong to nobody. `known`
    people help to parse ambiguous names. A zip file stays open until exit.
    """

    def __init__(
        self,
        path: Path,
        wanted: Wanted,
        output: Path,
        known: Sequence[Person] = (),
        layout: str | None = None,
    ) -> None:
        super().__init__()
        self._wanted = wanted
        unpacker = nested_downloads.Unpacker(wanted, known, output.resolve())
        try:
            if path.is_dir():
                items = unpacker.in_folder(path)
            elif kind := UNSUPPORTED_ARCHIVE.search(path.name):
                raise UsageError(members.cannot_open(str(path), kind[1]))
            else:
                items = unpacker.in_zip(zip_members(self.enter_context(zipfile.ZipFile(path))))
            if layout != "files":
                self._refuse_one_submission(path, items, known)
            self.submissions, ignored, self.layout = detection.split(items, wanted, known, layout)
        except UsageError:
            raise
        except (*READ_ERRORS, members.NotCollected) as error:
            reason = getattr(error, "strerror", None) or error
            raise UsageError(f"cannot read {path} as a folder or a zip file: {reason}") from None
        self.ignored = unpacker.ignored + ignored
        if unpacker.opened:
            self.layout += f", after opening {first_few(unpacker.opened)}"
        if not self.submissions:
            held = f", but holds only files such as {self.ignored[0]}" if self.ignored else ""
            raise UsageError(
                f"{path} has no submissions; it needs a folder, an archive or a source file for each "
                f"student{held}"
            )

    def _refuse_one_submission(
        self, path: Path, items: list[Item], known: Sequence[Person]
    ) -> None:
        """Raises UsageError if the path looks like one student's submission, and not a class's."""
        wanted = self._wanted
        file = wanted.file_in(path) if path.is_dir() else ""
        if not any(plain.fits(item) or detection.has_lms_name(item) for item in items):
            file = file or next((item.name for item in items if wanted.named(item.name)), "")
        if file and len(nested_downloads.students_among(items, wanted, PersonMatcher(known))) <= 1:
            raise UsageError(
                f"{path} is one submission, since it has {file}; give the folder that has one for "
                "each student. If every file here is another student's, add --layout files"
            )
