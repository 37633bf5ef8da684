"""The gradebook exports to fill: those on the command line, or else the batch folder's copies."""

from dataclasses import dataclass
from pathlib import Path

from pytest_cudagrader.batch.results.entries import Index
from pytest_cudagrader.batch.results.folder import BatchFolder
from pytest_cudagrader.batch.results.gradebooks.canvas import people_in_export, read_canvas
from pytest_cudagrader.batch.results.gradebooks.import_table import Gradebook
from pytest_cudagrader.batch.results.gradebooks.moodle import read_moodle
from pytest_cudagrader.batch.roster.people import Person


@dataclass(frozen=True)
class Exports:
    """The gradebook exports named on the command line, and the Canvas column to fill."""

    canvas: Path | None = None
    moodle: Path | None = None
    column: str | None = None

    @property
    def given(self) -> dict[str, Path]:
        return {s: path for s, path in (("canvas", self.canvas), ("moodle", self.moodle)) if path}

    def _path(self, system: str, folder: BatchFolder) -> Path | None:
        kept = folder.export_file(system)
        return self.given.get(system) or (kept if kept.exists() else None)

    def canvas_users(self, folder: BatchFolder) -> list[Person]:
        path = self._path("canvas", folder)
        return people_in_export(path) if path else []

    def read(self, folder: BatchFolder, index: Index) -> dict[str, Gradebook]:
        """Each system's gradebook. The chosen Canvas column is noted in `index`."""
        if self.column:
            index.columns["canvas"] = self.column
        books = {}
        if path := self._path("canvas", folder):
            titles = index.assignment, index.title, index.title.partition(": ")[2] or index.title
            books["canvas"] = read_canvas(path, titles, index.columns.get("canvas"))
        if path := self._path("moodle", folder):
            names = (name for e in index.entries for name in (*e.team, e.person.name))
            books["moodle"] = read_moodle(path, [Person(name, name) for name in names])
        return books

    def keep(self, folder: BatchFolder) -> None:
        """Copy the exports into the batch folder, so that later reports can fill them again."""
        for system, path in self.given.items():
            folder.outputs.write(folder.export_file(system), path.read_bytes())
