"""Reads a roster, which may be an export from Canvas or Moodle, and a list of commits."""

import contextlib
import re
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from pytest_cudagrader.batch.roster import people, tables
from pytest_cudagrader.batch.roster.people import Person, handle_key, spellings, team_key, words_of
from pytest_cudagrader.batch.roster.tables import Row, Table, normalised, read_table, with_columns
from pytest_cudagrader.system.errors import UsageError

CANVAS_IDS = ("canvasid", "canvasuserid")
# Headings of columns that identify a student. The first with distinct values gives the labels.
HANDLES = (
    *("student", "username", "login", "sisloginid", "githubusername", "githublogin", "github"),
    *("id", "studentid", "userid", "idnumber", "studentnumber", "sisuserid"),
    *CANVAS_IDS,
    *("email", "emailaddress", "identifier", "rosteridentifier", "studentrepositoryname", "folder"),
)
# These identify a student too, but are preferred as labels only if submissions are named by them.
FURTHER_HANDLES = ("netid", "sid", "uid", "uni", "campusid", "loginid", "universityid")
TEAMS, GROUPS = ("team", "teamname", "teamid", "teamnumber"), ("group", "groupname", "groupid")
# The first cell of a row of totals, which a spreadsheet may add below a list.
TOTALS = ("total", "totals", "grandtotal", "sum", "count", "average")
NO_TEAM = ("", "none", "na", "no", "solo", "alone", "individual", "tbd", "unassigned", "0")
NAMES = ("name", "fullname", "studentname")
COMMITS = ("commit", "sha", "commitsha", "commithash", "hash", "revision", "tag")
# A Moodle worksheet has at least this many columns. Its word for a participant is longer than the
# letter or two before a student number.
WORKSHEET_COLUMNS, MIN_PARTICIPANT_LETTERS = 5, 3
PARTICIPANT = re.compile(r"[^\W\d][^\d]*?\s*(\d+)")
GIVEN_NAMES = (
    *("firstname", "givenname", "forename", "first", "vorname", "prénom", "prenom", "nombre"),
    *("voornaam", "nome"),
)
FAMILY_NAMES = (
    *("lastname", "surname", "familyname", "last", "nachname", "familienname", "nom"),
    *("nomdefamille", "apellido", "apellidos", "achternaam", "cognome", "sobrenome"),
)


def is_canvas(table: Table) -> bool:
    """Whether the table is an export of Canvas's gradebook (its lib/gradebook_exporter.rb).

    Other lists have an ID and a section too, but no SIS (student information system) column and no
    assignment column.
    """
    canvas_headings = (re.search(r"(?i)^\s*SIS\b|\(\d+\)\s*$", heading) for heading in table.header)
    return None not in (table.column("id"), table.column("section")) and any(canvas_headings)


def participant_column(table: Table) -> int | None:
    """The identifier column of a Moodle worksheet in any language, or None for another table.

    Each of its cells has the same word and then a number, as in "Participant 7"
    (`col_recordid` in Moodle's mod/assign/gradingtable.php).
    """
    column = table.column("identifier") or 0
    words = {re.sub(r"\d+", "", row[column]) for row in table.rows}
    numbered = all(PARTICIPANT.fullmatch(row[column]) for row in table.rows)
    others = set(HANDLES + NAMES) - {"id", "identifier"}
    shaped = (
        len(table.header) >= WORKSHEET_COLUMNS and normalised(table.header[column]) not in others
    )
    fits = shaped and numbered and len(words) == 1 and len(words.pop()) >= MIN_PARTICIPANT_LETTERS
    return column if fits else None


def is_worksheet_header(row: Row, below: Row | None) -> bool:
    """Whether `row` heads a Moodle worksheet in any language, going by the row below."""
    numbered = below and PARTICIPANT.fullmatch(below[0]) and not re.search(r"\d", row[0])
    return bool(numbered) and sum(map(bool, row.cells)) >= WORKSHEET_COLUMNS


def _full_name(row: Row, columns: Sequence[int]) -> str:
    """The cells joined, without any whose words are all in a longer cell, such as a full name."""
    cells = list(dict.fromkeys(filter(None, (row[k] for k in columns))))
    words = [set(words_of(cell)) for cell in cells]
    return " ".join(cell for k, cell in enumerate(cells) if not any(words[k] < w for w in words))


def _by_heading(table: Table, name: int | None) -> list[int]:
    """The name columns by heading. Beside a given or a family name, Name may be the other one."""
    given, family = table.column(*GIVEN_NAMES), table.column(*FAMILY_NAMES)
    if None not in (given, family, name) and all(row[name] for row in table.rows):
        given = family = None
    return [k for k in (given, name, family) if k is not None]


def _name_columns(table: Table, name: int | None, authors: Sequence[Person]) -> list[int]:
    """The columns with the usual headings, unless another pair matches more submissions' names.

    `name` is the column with a heading such as Name, if there is one.
    """
    texts = [(person.name or person.label, *person.mentions) for person in authors]
    submitted = [{"".join(words_of(text)) for text in forms} for forms in texts]

    all_submitted = " ".join(text for forms in submitted for text in forms)

    def matches(columns: Sequence[int]) -> int:
        rows = (row for row in table.rows if all(row[k] for k in columns))
        listed = {form for row in rows for form in spellings(_full_name(row, columns))}
        return sum(not forms.isdisjoint(listed) for forms in submitted)

    def is_part_of_a_name(k: int) -> bool:
        cells = {row[k] for row in table.rows} - {""}
        is_text = not any(re.search(r"[\d@]", cell) for cell in cells)
        return is_text and any("".join(words_of(cell)) in all_submitted for cell in cells)

    candidates = filter(is_part_of_a_name, range(len(table.header)))
    return list(max([_by_heading(table, name), *combinations(candidates, 2)], key=matches))


def _naming_column(table: Table, authors: Sequence[Person]) -> tuple[int | None, int]:
    """The column whose values name the most submissions, and how many they name."""
    name_parts = _name_columns(table, table.column(*NAMES), authors)
    skipped = {table.column(*names) for names in (TEAMS, GROUPS, COMMITS)}
    counts = {}
    for k in (k for k in range(len(table.header)) if k not in skipped):
        values = [handle_key(row[k]) for row in table.rows if row[k]]
        if len(distinct := set(values)) == len(values):
            distinct |= {value.partition("@")[0] for value in values}
            forms = set() if k in name_parts else set().union(*map(people.as_mentioned, values))
            counts[k] = sum(
                not distinct.isdisjoint(map(handle_key, person.handles))
                or not forms.isdisjoint(map(handle_key, person.mentions))
                for person in authors
            )
    usual = {table.column(name) for name in HANDLES}
    best = max(counts, key=lambda k: (counts[k], k in usual), default=0)
    return (best, counts[best]) if counts.get(best) else (None, 0)


def _group_column(table: Table, authors: Sequence[Person], name_column: int | None) -> int | None:
    """The column of groups. In a translated worksheet, the one that has the folders' names."""
    if (column := table.column(*GROUPS)) is not None or participant_column(table) is None:
        return column
    folders = {team_key(person.name) for person in authors if person.name} - {""}
    named = (k for k in range(len(table.header)) if folders & {team_key(r[k]) for r in table.rows})
    return next((k for k in named if k > (name_column or 0)), None)


def _labels(table: Table, rows: Sequence[Row], choices: list[list[str]]) -> list[str]:
    """The first of the `choices` that gives every row a distinct label."""
    for choice in choices:
        if all(choice) and len(set(map(handle_key, choice))) == len(choice):
            return choice
    keys = list(map(handle_key, choices[0]))
    k = next(k for k, key in enumerate(keys) if not key or key in keys[:k])
    raise table.error_at(rows[k], f"{choices[0][k]} is listed twice" if keys[k] else "has no ID")


def _team(cell: str) -> str:
    return "" if normalised(cell) in NO_TEAM else cell


def is_totals(row: Row) -> bool:
    """Whether a row has a word such as Sum and then only figures. Sum is also a surname."""
    first, *rest = filter(str.strip, row.cells)
    return normalised(first) in TOTALS and not any(re.match(r"\s*[^\W\d]", cell) for cell in rest)


def people_in(table: Table, authors: Sequence[Person] = ()) -> list[tuple[Row, Person]]:
    """Each row that lists somebody, with that person under a label that no other row has.

    `authors` are the people that the submissions' names describe. With them, a column is recognised
    by its contents, whatever its heading.
    """
    canvas, moodle = is_canvas(table), participant_column(table)
    name_column = table.column("student", *NAMES) if canvas else table.column(*NAMES)
    if name_column is None and moodle == 0 and table.column("identifier") is None:
        name_column = 1  # The name follows the identifier, under a translated heading.
    usual = [table.column(name) for name in HANDLES if not (canvas and name == "student")]
    naming, _ = _naming_column(table, authors)
    first = None if naming in (*usual, name_column) else naming
    columns = [k for k in dict.fromkeys([first, *usual, moodle]) if k is not None]
    addresses = (k for k in range(len(table.header)) if all("@" in r[k] for r in table.rows))
    further = [k for k in (*map(table.column, FURTHER_HANDLES), *addresses) if k is not None]
    canvas_column = table.column(*CANVAS_IDS, "id") if canvas else table.column(*CANVAS_IDS)
    team, group = table.column(*TEAMS), _group_column(table, authors, name_column)
    name_parts = _name_columns(table, name_column, () if canvas else authors)

    def name(row: Row) -> str:
        return _full_name(row, name_parts)

    # Canvas's rows for the points possible and for posting have no ID (lib/gradebook_exporter.rb).
    rows = [row for row in table.rows if row[table.column("id")] or not canvas]
    rows = [row for row in rows if name(row) or any(row[k] for k in columns + further)]
    if rows and is_totals(rows[-1]):
        rows.pop()
    for row, value in ((row, row[k]) for row in rows for k in columns):
        if re.fullmatch(r"\d[.,]\d+E\+\d+", value):
            raise table.error_at(
                row, f"{value} is an ID that a spreadsheet has rounded; export again"
            )
    choices = [[row[k] for row in rows] for k in (*columns, *further)]
    if any(names := list(map(name, rows))) or not choices:
        choices.insert(len(columns), names)
    # Drop a handle from another column if it equals the one that a classmate's work is named by.
    owners = {handle_key(row[naming]): row for row in rows if row[naming]}

    def person(row: Row, label: str) -> Person:
        handles = dict.fromkeys(filter(None, (row[k] for k in columns + further)))
        student = row[table.column("student")]
        return Person(
            label,
            name(row) or (student if " " in student else ""),
            tuple(handle for handle in handles if owners.get(handle_key(handle), row) is row),
            canvas=row[canvas_column],
            moodle=re.sub(r"\D", "", row[moodle]),
            team=_team(row[team]),
            group=_team(row[group]),
        )

    labels = _labels(table, rows, choices)
    return [(row, person(row, label)) for row, label in zip(rows, labels, strict=True)]


def _roster_table(path: Path, authors: Sequence[Person]) -> Table:
    """Reads a roster. Its header is found by a known heading, or else by the rows below it."""
    is_list = with_columns(HANDLES + FURTHER_HANDLES + NAMES + FAMILY_NAMES)
    needs = "a column such as student, username, id, email or name"
    with contextlib.suppress(tables.NoHeader):
        return read_table(path, is_list, needs)
    with contextlib.suppress(tables.NoHeader):
        return read_table(path, is_worksheet_header, needs)
    names = {normalised(handle) for person in authors for handle in person.handles}
    table = read_table(path, lambda *_: bool(authors), needs)
    is_student = any(
        normalised(cell) in names or re.search(r"[\d@]", cell) for cell in table.header
    )
    if is_student or _naming_column(table, authors)[0] is None:
        raise tables.NoHeader(path, needs)
    return table


def read_roster(path: Path, authors: Sequence[Person] = ()) -> list[Person]:
    if not (listed := [person for _, person in people_in(_roster_table(path, authors), authors)]):
        raise UsageError(f"{path} lists nobody")
    return listed


def how_matched(path: Path, authors: Sequence[Person]) -> str:
    """Tells the instructor which of the roster's columns matched the submissions."""
    table = _roster_table(path, authors)
    column, count = _naming_column(table, authors)
    listed = {system for _, person in people_in(table, authors) for system in person.numbers}
    if systems := listed & {system for person in authors for system in person.numbers}:
        return f"Matched to {path.name} by {min(systems).title()}'s number for each student."
    if column is None:
        return (
            f"No column of {path.name} holds the submissions' names, so students' names are tried."
        )
    heading = table.header[column].strip()
    return f"Matched to {path.name} by its column {heading}, for {count} of {len(authors)} submissions."


def read_commits(path: Path) -> list[tuple[Person, str]]:
    """Each person in a commit list, with the commit to grade."""
    table = read_table(path, with_columns(HANDLES, COMMITS), "the columns student and commit")
    if not (listed := people_in(table)):
        raise UsageError(f"{path} lists nobody")
    return [(person, row[table.column(*COMMITS)]) for row, person in listed]
