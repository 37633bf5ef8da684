"""Rosters and exports as spreadsheets save them, and the marks that are filled into them."""

import csv
import io

import pytest

from pytest_cudagrader.batch.results.adjustments import Adjustment, add_adjustment, read_adjustments
from pytest_cudagrader.batch.results.gradebooks.canvas import read_canvas
from pytest_cudagrader.batch.results.gradebooks.moodle import read_moodle
from pytest_cudagrader.batch.results.marks import Mark
from pytest_cudagrader.batch.roster.people import Person
from pytest_cudagrader.batch.roster.rosters import how_matched, read_commits, read_roster
from pytest_cudagrader.batch.roster.tables import as_csv
from pytest_cudagrader.system.errors import UsageError
from tests.support.gradebooks import CANVAS, MOODLE, saved

ROSTER = [["Username", "Name", "Email"], ["s1", "Un, Élève", "s1@example.org"], ["007", "=Two", ""]]
LEFT_OUT = "these have no score and are left out, so their marks stay as they are: "
GERMAN = [
    [
        "ID",
        "Vollständiger Name",
        "E-Mail-Adresse",
        "Status",
        "Bewertung",
        "Bestwertung",
        "Zuletzt geändert",
    ],
    *(
        [row[0].replace("Participant ", "Teilnehmer/in"), *row[1:5], "50,00", "-"]
        for row in MOODLE[1:]
    ),
]


WAYS = {
    "plain": saved,
    "BOM": lambda rows: saved(rows, encoding="utf-8-sig", ending="\r\n"),
    "UTF-16 with tabs": lambda rows: saved(rows, "\t", "utf-16"),
    "Windows-1252 with semicolons": lambda rows: saved(rows, ";", "cp1252"),
    "old Mac": lambda rows: saved(rows, ending="\r", quoting=csv.QUOTE_ALL),
    "title rows": lambda rows: saved(rows, ";", before="sep=;\nClass list, autumn\nName;\n;;\n"),
    "blank rows": lambda rows: saved([[], rows[0], [""] * 3, *rows[1:], [], [" "]]),
    "fenced": lambda rows: b"```\n" + saved(rows) + b"```\n",
    "header case": lambda rows: saved([[f"{cell.upper()} " for cell in rows[0]], *rows[1:]]),
}


@pytest.fixture(params=WAYS)
def save(request, tmp_path):
    def write(rows):
        (tmp_path / "table.csv").write_bytes(WAYS[request.param](rows))
        return tmp_path / "table.csv"

    return write


def mark(score, label="x", **known):
    return Mark(Person(label, **known), "graded", score, 100, score, (), ())


def column(text, number):
    return [row[number] for row in csv.reader(io.StringIO(text))][1:]


def test_a_roster(save):
    assert read_roster(save(ROSTER)) == [
        Person("s1", "Un, Élève", ("s1", "s1@example.org")),
        Person("007", "=Two", ("007",)),
    ]


def test_an_export_serves_as_a_roster(save):
    assert read_roster(save(CANVAS))[0] == Person(
        "s1", "Un, Élève", ("s1", "101", "0042"), canvas="101"
    )
    assert [person.moodle for rows in (MOODLE, GERMAN) for person in read_roster(save(rows))] == [
        "7",
        "8",
    ] * 2


@pytest.mark.parametrize("rows", [CANVAS, MOODLE])
def test_columns_may_be_in_any_order(tmp_path, rows):
    for name, table in (("a", rows), ("b", [row[::-1] for row in rows])):
        (tmp_path / name).write_bytes(saved(table))
    assert read_roster(tmp_path / "a") == read_roster(tmp_path / "b")


def test_a_commit_list(save):
    found = read_commits(save([["student", "commit"], ["s1", "abc1234"], ["s2", ""]]))
    assert [(person.label, commit) for person, commit in found] == [("s1", "abc1234"), ("s2", "")]


def test_canvas_is_filled_to_its_own_scale_with_no_other_assignment(save):
    book = read_canvas(save(CANVAS), ["A3"], None)
    marks = [
        mark(91.57, canvas="101"),
        mark(0, handles=("S2",)),
        mark(50, handles=("44",)),
        mark(None, canvas="104"),
        mark(1, "lost", canvas="9"),
    ]
    text, problems = book.filled(marks)
    assert column(text, 5) == ["Manual Posting", "20.00", "18.31", "0", "EX"]
    assert column(text, 0)[2:4] == ["Un, Élève", "'=Two"]
    assert column(text, 2) == [row[2] for row in CANVAS[1:-1]]
    assert next(csv.reader(io.StringIO(text)))[5:] == [book.table.header[6]]
    assert problems == ["lost matches no row", f"{LEFT_OUT}Four"]


@pytest.mark.parametrize(("rows", "expected"), [(MOODLE, "91.5"), (GERMAN, "45,75")])
def test_moodle_is_filled_in_any_language(save, rows, expected):
    marks = [mark(91.5, name="Un Eleve", moodle="7"), mark(80, "team", name="Team B", moodle="8")]
    text, problems = read_moodle(save(rows)).filled(marks)
    assert (column(text, 4), column(text, 6), problems) == (
        [expected, ""],
        ["-", "-"],
        ["team matches no row"],
    )


def test_a_doubtful_match_fills_no_row(tmp_path):
    (tmp_path / "c.csv").write_bytes(saved(CANVAS))
    marks = [
        mark(1, "a", handles=("101",), name="Four"),
        mark(2, "b", canvas="102"),
        mark(3, "c", handles=("s2",)),
    ]
    text, problems = read_canvas(tmp_path / "c.csv", ["other"], "a30").filled(marks)
    assert column(text, 5) == ["", "10.00"]
    assert problems == [
        "a matches several rows",
        "b and c match the same row",
        f"{LEFT_OUT}Un, Élève; =Two; Three; Four",
    ]
    with pytest.raises(UsageError, match=r"give --column.*A30 \(5\), A3: RMM \(6\)"):
        read_canvas(tmp_path / "c.csv", ["other"], None)


def test_adjustments_survive_a_spreadsheet(save):
    path = save(
        [
            ["Student", "Kind", "Points", "Reason", "Mine"],
            ["'=s1", "Override", "7,5", "Très bien", "kept"],
        ]
    )
    new = Adjustment("s2", "manual", "late", -5, None, "=one; day")
    add_adjustment(path, new)
    assert read_adjustments(path) == [
        Adjustment("=s1", "override", "", 7.5, None, "Très bien"),
        new,
    ]
    assert "kept" in path.read_text("utf-8")


@pytest.mark.parametrize(
    ("read", "data", "words"),
    [
        (read_roster, b"PK\x03\x04", "is a workbook"),
        (read_moodle, saved([*MOODLE, ["Total", "2"]]), "line 4: is no participant"),
        (read_moodle, saved(MOODLE).replace(b"100.00", b"n/a"), "the same number.*not 'n/a'"),
        (read_commits, b"student,commit\n,abc1234", "lists nobody"),
        (read_roster, b"s1\ns2\n", "needs a header row"),
        (read_roster, b"student\n", "lists nobody"),
        (read_roster, "student\ns1".encode("utf-16-le"), "UTF-16 without a BOM"),
        (read_roster, b"id\n1\n\n01\n", "line 4: 01 is listed twice"),
        (
            read_roster,
            b"id,name\n1.23E+11,a\n",
            "line 2: 1.23E\\+11 is an ID that a spreadsheet has rounded",
        ),
        (read_roster, b"id,name\n1,One, First\n", "line 2: has more cells"),
        (
            read_adjustments,
            b"student;kind;points;reason\ns1;override;1,234;r",
            "line 2: '1,234' is not a number",
        ),
        (
            read_adjustments,
            b"student,kind,points,reason\ns1,override,1,",
            "line 2: it needs a student and a reason",
        ),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, read, data, words):
    (tmp_path / "t.csv").write_bytes(data)
    with pytest.raises(UsageError, match=words):
        read(tmp_path / "t.csv")


def test_a_formula_stays_text_and_a_number_stays_a_number():
    cells = ["=1+1", " @x", "+a", "-b", "\t=c", "-7.5", "a;=1"]
    assert as_csv([cells]) == '"\'=1+1","\' @x","\'+a","\'-b","\'\t=c","-7.5","a;=1"\r\n'


def filled_canvas(tmp_path, points):
    rows = [CANVAS[0], [*CANVAS[2][:6], points, ""], CANVAS[3]]
    (tmp_path / "c.csv").write_bytes(saved(rows))
    text, problems = read_canvas(tmp_path / "c.csv", ["A3"], None).filled(
        [mark(50.25, canvas="101")]
    )
    return column(text, 5)[1], problems


@pytest.mark.parametrize(
    ("points", "cell"),
    [
        *[("1,000.00", "502.5"), ("1.000,00", "502,5"), ("1\u202f000,00", "502,5")],
        *[("1,000", "502.5"), ("1000", "502.5"), ("8,0", "4,02")],
    ],
)
def test_canvass_points_in_any_locale(tmp_path, points, cell):
    assert filled_canvas(tmp_path, points) == (cell, [])


def test_canvass_doubtful_points(tmp_path):
    assert "is worth 0 points" in filled_canvas(tmp_path, "0.00")[1][0]
    with pytest.raises(UsageError, match=r"line 2: cannot tell how many points 1\.000 is"):
        filled_canvas(tmp_path, "1.000")


def worksheet(tmp_path, headings, *cells):
    """A translated worksheet, with these columns after the names and before two of dates."""
    rows = ([f"Teilnehmer/in{n}", "Kim O'Neal", *cells, "-", "-"] for n in (7, 8))
    (tmp_path / "m.csv").write_bytes(saved([["ID", "Name", *headings.split(), "A", "B"], *rows]))
    return read_moodle(tmp_path / "m.csv")


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("Status Gruppe Bewertung Bestwertung Änderbar", ["ok", "3", "", "20,00", "Ja"]),
        ("Status Bewertung Bestwertung Änderbar Text", ["ok", "5,000", "20,000", "Ja", "1"]),
        ("Nr Institut Status Bewertung Bestwertung Änderbar", ["", "4", "ok", "", "20,00", "Ja"]),
    ],
)
def test_a_translated_worksheets_grade_is_told_from_other_numbers(tmp_path, headings, cells):
    book = worksheet(tmp_path, headings, *cells)
    assert (book.table.header[book.column], book.max_points.points) == ("Bewertung", 20)


@pytest.mark.parametrize(
    ("scale", "words"), [("schlecht\ngut", "on a scale"), ("schlecht gut", "cannot tell which")]
)
def test_a_translated_scale_is_refused(tmp_path, scale, words):
    with pytest.raises(UsageError, match=words):
        worksheet(tmp_path, "Status Gruppe Bewertung Skala Änderbar", "ok", "3", "", scale, "Ja")


def test_moodles_number_decides_and_what_it_would_skip_is_said(tmp_path):
    header = "Identifier,Full name,Grade,Maximum grade,Grade can be changed,Feedback comments"
    rows = "Participant 7,Kim O'Neal,,10.00,Yes,- good", "Participant 8,Two,,10.00,No,"
    (tmp_path / "m.csv").write_text("\n".join([header, *rows]))
    marks = [mark(110, "a", name="ONeal", moodle="7"), mark(50, "b", name="Renamed", moodle="8")]
    text, problems = (book := read_moodle(tmp_path / "m.csv")).filled(marks)
    assert column(text, 2) == ["10", "5"] and "good" not in text and "second import" in book.advice
    for problem, words in zip(
        problems, ("11 of a is cut", "b is locked", "row of Two"), strict=True
    ):
        assert words in problem


WORK = [Person(name, handles=(name,)) for name in ("2", "AB3")]


@pytest.mark.parametrize("heading", ["NetID", "Kennung", "Campus Account"])
def test_a_rosters_column_is_found_by_what_it_holds(save, heading):
    path = save([["ID", "Name", heading], ["1", "One", "2"], ["2", "Two", "ab3"], ["3", "X", "c"]])
    people = read_roster(path, WORK)
    assert [(p.label, p.handles) for p in people][:2] == [("2", ("2", "1")), ("ab3", ("ab3",))]
    assert f"column {heading}, for 2 of 2".casefold() in how_matched(path, WORK).casefold()


def test_a_roster_needs_no_heading_that_we_know(tmp_path):
    (tmp_path / "r.csv").write_text("Liste\nVorname;Kennung\nA;c\nB;ab3\n")
    assert [person.label for person in read_roster(tmp_path / "r.csv", WORK)] == ["c", "ab3"]
    (tmp_path / "r.csv").write_text("ab3\n2\n")
    with pytest.raises(UsageError, match="needs a header row"):
        read_roster(tmp_path / "r.csv", WORK)


def test_a_row_of_totals_is_nobody(save):
    assert read_roster(save([*ROSTER, ["Total", "2", ""]])) == read_roster(save(ROSTER))


def test_a_row_of_totals_is_not_imported_nor_taken_for_the_points_possible(save):
    book = read_canvas(save([CANVAS[0], CANVAS[3], ["Total", *[""] * 5, "3.00", ""]]), ["A3"], None)
    text, (problem,) = book.filled([mark(50, canvas="101")])
    assert column(text, 5) == ["50"] and "gives no maximum" in problem
