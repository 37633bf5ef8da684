"""Reads CSV files as spreadsheets save them, and writes them with formulas escaped."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_cudagrader.system.decoding import decode
from pytest_cudagrader.system.errors import UsageError

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 30
NUMBER = re.compile(r"[-+]?(\d+([.,]\d{1,2}|\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?")
# A spreadsheet runs a cell with such a start as a formula, unless an apostrophe comes first
# (OWASP, "CSV Injection").
FORMULA = re.compile(r"\s*[-=+@\uff0b\uff0d\uff1d\uff20]|[\t\r]")


class NoHeader(UsageError):
    """A table has no row with the headings that are needed."""

    def __init__(self, path: Path, needs: str) -> None:
        super().__init__(f"{path} needs a header row with {needs}")


def normalised(heading: str) -> str:
    """A heading as it is compared: in lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", heading.casefold())


def _unescaped(cell: str) -> str:
    """A cell's text, without the `="..."` or apostrophe that protects it in a spreadsheet."""
    cell = cell.strip()
    if quoted := re.fullmatch(r'="([^"]*)"', cell):
        return quoted[1]
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell[1:]) else cell


@dataclass(frozen=True)
class Row:
    """A table's row and its line number. Indexing gives a cell's text, or "" for None."""

    line: int
    cells: list[str]

    def __getitem__(self, column: int | None) -> str:
        return "" if column is None else _unescaped(self.cells[column])


@dataclass(frozen=True)
class Table:
    """A CSV file's header and rows. Every row is as long as the header.

    `titles` are the rows above the header.
    """

    name: str
    header: list[str]
    rows: list[Row]
    titles: Sequence[Row] = ()

    def column(self, *names: str) -> int | None:
        """The index of the column for the first of `names` that matches a `normalised` heading."""
        known = list(map(normalised, self.header))
        return next((known.index(name) for name in names if name in known), None)

    def error_at(self, row: Row, problem: str) -> UsageError:
        return UsageError(f"{self.name}, line {row.line}: {problem}")

    def number(self, row: Row, column: int | None) -> float:
        text = unicodedata.normalize("NFKC", row[column]).replace("\N{MINUS SIGN}", "-")
        if not NUMBER.fullmatch(text):
            raise self.error_at(row, f"{text!r} is not a number such as 7 or 7.5")
        return float(text.replace(",", "."))


def _text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UsageError(f"{path} is a workbook; save it as CSV")
    # Concatenated files keep each part's BOM, and DOS tools end a file with Ctrl-Z.
    return decode(data, path).replace("\ufeff", "").rstrip("\x1a")


def _rows(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    return [Row(reader.line_num, cells) for cells in reader if re.search(r"\w", "".join(cells))]


def read_table(path: Path, is_header: Callable[[Row, Row | None], bool], needs: str) -> Table:
    """Read a CSV file, finding its separator and skipping any title rows above its header.

    `is_header` is given a row with `normalised` cells, and the next row. `needs` describes the wanted
    header, for the error message.
    """
    text, readings = _text(path), []
    for separator in SEPARATORS:
        try:
            rows = _rows(text, separator)
        except csv.Error as error:
            raise UsageError(f"{path}: {error}") from None
        for k, row in enumerate(rows[:MAX_TITLE_ROWS]):
            below = rows[k + 1] if k + 1 < len(rows) else None
            if is_header(Row(row.line, list(map(normalised, row.cells))), below):
                readings.append((sum(map(bool, row.cells)), -k, rows[:k], rows[k:]))
    if not readings:
        raise NoHeader(path, needs)
    titles, (header, *rows) = max(readings, key=lambda reading: reading[:2])[2:]
    table, width = Table(str(path), header.cells, [], titles), len(header.cells)
    for row in rows:
        if "".join(row.cells[width:]).strip():
            raise table.error_at(row, "has more cells than the header; put quotes around the text")
        if row.cells != header.cells:
            table.rows.append(Row(row.line, (row.cells + [""] * width)[:width]))
    return table


def with_columns(*choices: Sequence[str]) -> Callable[[Row, Row | None], bool]:
    """An `is_header` test for `read_table`: the row has a name from each of `choices`."""
    return lambda row, _: all(set(names) & set(row.cells) for names in choices)


def escape_formula(cell: str) -> str:
    """The cell, after an apostrophe if a spreadsheet would run it as a formula."""
    harmless = cell.strip() == "-" or NUMBER.fullmatch(cell)
    return "'" + cell if FORMULA.match(cell) and not harmless else cell


def as_csv(rows: Iterable[Sequence[str]]) -> str:
    """The rows as CSV text in which no cell can run as a formula."""
    text = io.StringIO()
    for row in rows:
        # Where the separator is a semicolon, an unquoted one would begin a new cell
        # (OWASP, "CSV Injection").
        quoting = csv.QUOTE_ALL if re.search("[;\t]", "".join(row)) else csv.QUOTE_MINIMAL
        csv.writer(text, quoting=quoting).writerow(map(escape_formula, row))  # type: ignore[arg-type]
    return text.getvalue()
