"""The programs in data/twins: for each a name, a kind of finding, words of its message, and source."""

from tests.support.programs import DATA

CASES = [
    (*(heading.split(": ", 2) + [""])[:3], source)  # noqa: RUF005
    for path in sorted((DATA / "twins").glob("*.txt"))
    for heading, _, source in (case.partition("\n") for case in path.read_text().split("=== ")[1:])
]
