"""Tells whether a file's name is the wanted one, a copy's, or a near miss."""

import difflib
import re
from pathlib import PurePosixPath

# What a browser, a file manager or Canvas adds to a second file of one name. After its seventh
# copy Canvas adds a UUID (`make_unique_filename` in its app/models/attachment.rb).
COPY = r"(?:-[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|-\d{1,3}| ?\(\d{1,3}\)| \d{1,2}| (?:- )?copy)"
COPY_SUFFIX = re.compile(rf"(?i){COPY}+(?=(\.tar)?\.\w+$)")
# Words that mark a file about the wanted one, which is not a version of it.
COMPANIONS = {"test", "tests", "bench", "benchmark", "run", "main", "util", "utils", "helpers"}
# How similar two stems must be, by difflib's ratio, for the difference to count as a typo.
LIKENESS, SHORTEST_MISSPELT = 0.8, 4


def is_copy(name: str, wanted: str) -> bool:
    """Whether `name` is `wanted` in any letter case, perhaps with a suffix such as " (1)"."""
    file = PurePosixPath(wanted)
    return bool(re.fullmatch(f"(?i){re.escape(file.stem)}{COPY}*{re.escape(file.suffix)}", name))


def stem_of(name: str) -> str:
    """A file's name without any of its extensions, as in rmm.py.txt or rmm.py-1.txt."""
    return re.sub(rf"(?i)(?<=.)(\.[a-z]\w*+{COPY}*+)++$", "", name)


def _words(stem: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", stem)


def is_near_miss(name: str, wanted: str) -> bool:
    """Whether `name` could be meant for `wanted`, as rmm.py.txt or rmm_final.py are for rmm.py."""
    file = PurePosixPath(wanted.casefold())
    endings = rf"(?:{re.escape(file.suffix)}|\.txt)"
    stem, endings_found = re.subn(f"(?:{COPY}*{endings})+$", "", name.casefold())
    if not endings_found:
        return stem == file.stem
    words, own = _words(stem), _words(file.stem)
    if "".join(words) == "".join(own):
        return True
    if file.suffix not in name.casefold() or COMPANIONS & (set(words) - set(own)):
        return False
    if f" {' '.join(own)} " in f" {' '.join(words)} ":
        return True
    # A different number is another exercise's file, however alike the rest is.
    numbered_alike = re.findall(r"\d+", stem) == re.findall(r"\d+", file.stem)
    likeness = difflib.SequenceMatcher(None, stem, file.stem).ratio()
    return numbered_alike and len(file.stem) >= SHORTEST_MISSPELT and likeness >= LIKENESS
