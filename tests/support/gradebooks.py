"""Exports of Canvas and Moodle, and a way to save rows as a spreadsheet would."""

import csv
import io

CANVAS = [
    [
        "Student",
        "ID",
        "SIS User ID",
        "SIS Login ID",
        "Section",
        "A30 (5)",
        "A3: RMM (6)",
        "Current Score",
    ],
    ["", "", "", "", "", "", "Manual Posting", ""],
    ["    Points Possible", "", "", "", "", "10.00", "20.00", "(read only)"],
    ["Un, Élève", "101", "0042", "s1", "G", "9", "", "90"],
    ["=Two", "102", "43", "s2", "G", "", "", ""],
    ["Three", "103", "44", "s3", "G", "", "EX", ""],
    ["Four", "104", "45", "s4", "G", "", "3.00", ""],
]
MOODLE = [
    [
        "Identifier",
        "Full name",
        "Email address",
        "Status",
        "Grade",
        "Maximum Grade",
        "Last modified (grade)",
    ],
    ["Participant 7", "Élève Un", "s1@example.org", "Submitted", "", "100.00", "-"],
    ["Participant 8", "Two", "s2@example.org", "No submission", "", "100.00", "-"],
]


def saved(rows, separator=",", encoding="utf-8", ending="\n", before="", quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting).writerows(rows)
    return (before + text.getvalue()).encode(encoding)
