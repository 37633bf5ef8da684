"""Finds the columns of a table that together hold each student's whole name."""

import re
from collections.abc import Sequence
from itertools import combinations

from pytest_cudagrader.batch.roster.people import Person, spellings, words_of
from pytest_cudagrader.batch.roster.tables import Row, Table

GIVEN_NAMES = (
    *("firstname", "givenname", "forename", "first", "vorname", "prénom", "prenom", "nombre"),
    *("voornaam", "nome"),
)
FAMILY_NAMES = (
    *("lastname", "surname", "familyname", "last", "nachname", "familienname", "nom"),
    *("nomdefamille", "apellido", "apellidos", "achternaam", "cognome", "sobrenome"),
)


def full_name(row: Row, columns: Sequence[int]) -> str:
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


def name_columns(table: Table, name: int | None, authors: Sequence[Person]) -> list[int]:
    """The columns with the usual headings, unless another pair matches more submissions' names.

    `name` is the column with a heading such as Name, if there is one.
    """
    texts = [(person.name or person.label, *person.mentions) for person in authors]
    submitted = [{"".join(words_of(text)) for text in forms} for forms in texts]

    all_submitted = " ".join(text for forms in submitted for text in forms)

    def matches(columns: Sequence[int]) -> int:
        rows = (row for row in table.rows if all(row[k] for k in columns))
        listed = {form for row in rows for form in spellings(full_name(row, columns))}
        return sum(not forms.isdisjoint(listed) for forms in submitted)

    def is_part_of_a_name(k: int) -> bool:
        cells = {row[k] for row in table.rows} - {""}
        is_text = not any(re.search(r"[\d@]", cell) for cell in cells)
        return is_text and any("".join(words_of(cell)) in all_submitted for cell in cells)

    candidates = filter(is_part_of_a_name, range(len(table.header)))
    return list(max([_by_heading(table, name), *combinations(candidates, 2)], key=matches))
