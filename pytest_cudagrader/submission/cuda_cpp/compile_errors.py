"""Finds the first error in what the compiler or the linker printed, and whose line it is at."""

import re
from collections.abc import Iterator
from pathlib import Path

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.places import Location
from pytest_cudagrader.submission.cuda_cpp.features import feature_of
from pytest_cudagrader.submission.cuda_cpp.sources import Sources
from pytest_cudagrader.system.text import as_text

# nvcc's own front end writes FILE(LINE), and g++ writes FILE:LINE:COLUMN.
ERROR = re.compile(
    r"(?m)^(?P<file>[^\n]+?)(?:\((?P<line>\d+)\)|:(?P<gnu_line>\d+)(?::\d+)?): "
    r"(?:catastrophic |fatal )?error(?: #\d+(?:-D)?)?: (?P<text>.*)$"
)
CONTEXT = re.compile(r"at line (\d+) of (\S.*?)\s*$|^(?:.*? from )?(\S[^:\n]*):(\d+)[:,]", re.M)
MISSING_HEADER = re.compile(r'([^\s"]+): No such file or directory|cannot open source file "(.+)"')
# g++ gives no line when __has_include asks for a file that it may not open.
FORBIDDEN_HEADER = re.compile(r"(?m)^cc1(?:plus)?: fatal error: (.+): Permission denied$")
LINK_ERROR = re.compile(
    r"(?m)^(?:\S*\bld\S*: )?(?:(?P<file>[^\n:]+):(?P<line>\d+)|.*?)(?::\([^\n]*?\))?: "
    r"(?P<what>undefined reference to|multiple definition of) [`'](?P<name>.*?)'(?:;|$)"
)
OUT_OF_ROOM = re.compile(r"No space left|Disk quota|Cannot allocate|Resource temporarily")
REMEDIES = {
    r'calling a (constexpr )?__host__ function\("(std|thrust)::\w*(vector|string|map|set)': "pass-a-pointer",
    r'no instance of overloaded function "atomic': "atomic-address",
    r"calling a __host__ function.* from a __(global|device)__": "mark-device",
    r"calling a __device__ function.* from a __host__": "call-from-kernel",
    r"__global__ function call must be configured": "configure-launch",
    r"__host__ function call cannot be configured|device function call cannot be conf": "mark-global",
    r"__global__ function must have a void return": "return-through-pointer",
    r"is undefined in device code": "pass-to-kernel-as-argument",
    r"expression must have a constant value|variable length array": "constant-size",
    r'expected a ";"': "look-at-line-before",
}


def _places(output: str, first: re.Match[str]) -> Iterator[tuple[str, int]]:
    """The first error's own line, and then those of the includes and templates that led to it."""
    yield first["file"], int(first["line"] or first["gnu_line"])
    following = ERROR.search(output, first.end())
    for found in CONTEXT.finditer(output[: following.start() if following else None]):
        yield (found[2], int(found[1])) if found[1] else (found[3], int(found[4]))


def _line_of(where: Location) -> str:
    try:
        lines = Path(where.file).read_text(errors="replace").split("\n")
    except OSError:
        return ""
    return as_text(" ".join(" ".join(lines[where.line - 1 : where.line]).split()), 200)


def _unbalanced(path: Path) -> bool:
    """Whether a file leaves a brace or a comment open, which spoils whatever follows it."""
    literals = r"""(?s)//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)'"""
    text = re.sub(literals, "", path.read_text(errors="replace"))
    return text.count("{") > text.count("}")


def _forbidden_header(output: str, sources: Sources) -> Finding | None:
    """The finding for a student's line that names a file which the sandbox keeps from it.

    A header of the submission or of a library should have been readable, so that fault is ours.
    """
    if not (denied := FORBIDDEN_HEADER.search(output)):
        return None
    header, path = denied[1].removeprefix(f"{sources.folder}/"), sources.present(denied[1])
    if Path(path).is_relative_to(sources.folder) or not sources.is_users(path):
        return None
    for file, text in sources.inclusions_of(sources.main).files.items():
        before, named, _ = text.partition(header.encode())
        if named and sources.is_students(str(file)):
            finding = Finding.of("compile-error", "missing-header", "find-header", header=header)
            return finding.at(Location(str(file), before.count(b"\n") + 1))
    return None


def compile_error(output: str, sources: Sources) -> tuple[Finding | None, bool]:
    """The finding for a failed compile, or None if the compiler itself failed.

    Also says whether the error lies in a library's header, where a broken set-up could cause it.
    """
    if forbidden := _forbidden_header(output, sources):
        return forbidden, False
    if not (first := ERROR.search(output)) or OUT_OF_ROOM.search(first["text"]):
        return None, False
    places = [Location(str(sources.folder / file), line) for file, line in _places(output, first)]
    detail = as_text(first["text"].replace(f"{sources.folder}/", "").strip(), 400).rstrip(".")
    is_libraries = not sources.is_users(places[0].file)
    own = next((place for place in places if sources.is_students(place.file)), None)
    anybodys = own or next((place for place in places if sources.is_users(place.file)), None)
    if missing := MISSING_HEADER.search(detail):
        header = missing[1] or missing[2]
        if feature := feature_of(header):
            finding = Finding.of("unsupported", "grader-lacks", feature=feature)
        else:
            finding = Finding.of("compile-error", "missing-header", "find-header", header=header)
        return finding.at(anybodys or Location(str(sources.main))), is_libraries or not own
    if "kernel launch from __device__" in detail:
        finding = Finding.of("unsupported", "grader-lacks", feature="launches from within a kernel")
        return finding.at(anybodys or places[0]), False
    if not own and _unbalanced(sources.main):
        last = sources.main.read_text(errors="replace").rstrip().count("\n") + 1
        finding = Finding.of("compile-error", "brace-left-open")
        return finding.at(Location(str(sources.main), last)), False
    if anybodys and not own:
        finding = Finding.of(
            "interface",
            "does-not-fit",
            "keep-signatures",
            detail=detail,
            line=_line_of(anybodys),
            place=anybodys,
        )
        return finding.at(Location(str(sources.main))), is_libraries
    remedy = next((remedy for sign, remedy in REMEDIES.items() if re.search(sign, detail)), "")
    finding = Finding.of("compile-error", "does-not-compile", remedy, detail=detail)
    return finding.at(own or Location(str(sources.main))), is_libraries


def link_error(output: str, sources: Sources) -> Finding | None:
    """The finding for a name that is defined twice or never, or None for any other failure."""
    if not (found := LINK_ERROR.search(output)):
        return None
    name, file = as_text(found["name"], 300), sources.present(found["file"] or "")
    is_own = bool(found["line"]) and sources.is_students(file)
    where = Location(file, int(found["line"])) if is_own else Location(str(sources.main))
    if found["what"].startswith("multiple"):
        return Finding.of("compile-error", "defined-twice", "define-once", name=name).at(where)
    if sources.is_users(file) and not is_own and sources.provided:
        return Finding.of("interface", "never-defined", "keep-signatures", name=name).at(where)
    return Finding.of("compile-error", "never-defined", "define-it", name=name).at(where)
