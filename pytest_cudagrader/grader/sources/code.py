"""What a source's text shows without being compiled: its language, its code and its functions.

A language is named by the suffix of its files, ".py" or ".cu". Everything here also works on
text that has syntax errors, and takes time in proportion to its length.
"""

import re
from collections import Counter
from pathlib import PurePosixPath

from pytest_cudagrader.system.front_ends import ENTRY_SUFFIXES, SOURCE_SUFFIXES
from pytest_cudagrader.system.notebooks import OURS

PYTHON, CPP = ".py", ".cu"
# A string or a comment that is never closed runs to the end of its line, or of the text.
QUOTED = r""""(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?"""
TRIPLE_QUOTED = r'''"""(?:\\.|.)*?(?:"""|\Z)|\'\'\'(?:\\.|.)*?(?:\'\'\'|\Z)'''
PYTHON_TOKEN = re.compile(rf"(?s)#[^\n]*|{TRIPLE_QUOTED}|{QUOTED}|\\\n|\w+|.")
CPP_TOKEN = re.compile(
    rf"""(?s)(?P<comment>//(?:\\\n|[^\n])*+|/\*.*?(?:\*/|\Z))"""
    rf"""|R"(?P<mark>\w{{0,16}})\(.*?(?:\)(?P=mark)"|\Z)|\b\d[\w']*|{QUOTED}"""
)
# Lines that occur in one of the languages, and hardly ever in the other or in prose.
TYPICAL_LINES = {
    PYTHON: re.compile(r"(?m)^[ \t]*(def \w+ *\(|from [\w.]+ import |import [\w.]+( as |,|$)|@\w)"),
    CPP: re.compile(r"(?m)^[ \t]*#include *[<\"]|__(global|device)__|[\w)\]];[ \t}]*$"),
}
PYTHON_DEFINITION = re.compile(r"(?m)^(?:def|class)[ \t]+(\w+)|^(\w+)[ \t]*=(?!=)")
# A name that follows a type and has parameters, or a class's name, in the text before a brace.
CPP_DEFINITION = re.compile(
    r"(?<=[\w>*&)])\s*+\b((?:\w++::){0,8}+\w++)(?=\s*+\()|^\s*+(?:struct|class)\s+(\w+)"
)
CPP_SCOPE = re.compile(r"(?:\bnamespace|^\s*+(?:struct|class))\s+([\w:]+)")
MOST_SCOPES = 8
CPP_KEYWORDS = {"if", "for", "while", "switch", "sizeof", "constexpr", "__launch_bounds__"}


def _python_code(text: str) -> str:
    """The statements, without those that are only a string, as a docstring is."""
    statements, tokens, depth = [], list[str](), 0
    for token in (*PYTHON_TOKEN.findall(text), "\n"):
        depth = max(0, depth + (token in ("(", "[", "{")) - (token in (")", "]", "}")))
        if not token.startswith("#"):
            tokens.append(token)
        if token == "\n" and not depth:
            if any(own[0] not in "\"'" and not own.isspace() for own in tokens):
                statements += tokens
            tokens = []
    return "".join(statements + tokens)


def without_comments(source: bytes, language: str) -> str:
    """A source's code, without comments, docstrings, blank lines or spaces at the ends of lines."""
    text = re.sub(r"\r\n?", "\n", OURS.sub(b"", source).decode("utf-8-sig", errors="replace"))
    if language == PYTHON:
        text = _python_code(text)
    elif language == CPP:
        text = CPP_TOKEN.sub(lambda token: " " if token["comment"] else token[0], text)
    return "".join(f"{line.rstrip()}\n" for line in text.split("\n") if line.strip())


def language_by_name(path: str) -> str:
    """The language that a name such as rmm.CU, tile.cuh or rmm.py.txt suggests, or ""."""
    suffixes = re.findall(r"\.\w+", PurePosixPath(path).name.casefold())
    known = next((suffix for suffix in reversed(suffixes) if suffix in SOURCE_SUFFIXES), "")
    return known if known in ("", *ENTRY_SUFFIXES) else CPP


def language_of(path: str, source: bytes) -> str:
    """The language of a text, or "" if it is no source.

    The name decides only if the text has a typical line of that language, or of neither.
    """

    def typical_lines(language: str) -> int:
        return len(TYPICAL_LINES[language].findall(without_comments(source, language)))

    named = language_by_name(path)
    if named and (named not in TYPICAL_LINES or typical_lines(named)):
        return named
    # Python often holds C++ in a string, but C++ does not hold Python.
    return next((language for language in TYPICAL_LINES if typical_lines(language)), named)


def qualified_names(code: str, language: str) -> set[str]:
    """The functions and classes that the code defines, and in Python its global variables.

    In C++, each name has the namespaces and classes that it lies in, as in `lab::Filter::apply`.
    """
    if language != CPP:
        return {one or other for one, other in PYTHON_DEFINITION.findall(code)}
    names, scopes = set[str](), list[list[str]]()
    for part in re.findall(r"[^;{}]*+.?", code):
        if part.endswith("{"):
            outer = scopes[-1] if scopes else []
            found = {one or other for one, other in CPP_DEFINITION.findall(part)} - CPP_KEYWORDS
            names |= {"::".join([*outer, name]) for name in found}
            scopes.append([*outer, *CPP_SCOPE.findall(part)][-MOST_SCOPES:])
        elif part.endswith("}") and scopes:
            scopes.pop()
    return names


def unqualified(name: str) -> str:
    return name.rpartition("::")[2]


def names_defined(code: str, language: str) -> set[str]:
    """The `qualified_names`, without their namespaces and classes."""
    return set(map(unqualified, qualified_names(code, language)))


def difference(code: str, starter: str) -> int:
    """How many characters there are in the lines that only one of two pieces of code has."""
    own, given = (
        Counter("".join(line.split()) for line in text.split("\n")) for text in (code, starter)
    )
    return sum(map(len, ((own - given) + (given - own)).elements()))
