"""Finds the cause of a failed build in what the course's build command printed."""

import os
import re

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.places import Location
from pytest_cudagrader.submission.cuda_cpp.compile_errors import (
    TOOL_CRASHED,
    compile_errors,
    tool_failure,
)
from pytest_cudagrader.submission.cuda_cpp.features import feature_of
from pytest_cudagrader.submission.cuda_cpp.sources import Sources
from pytest_cudagrader.system.text import COLOUR, as_text

UNDEFINED = re.compile(r"[Uu]ndefined reference to [`']([^\n']*)'")
DEFINED_TWICE = re.compile(r"[Mm]ultiple definition of [`']([^\n']*)'")
# These only say that something earlier has failed.
CONSEQUENCES = re.compile(
    r"g?make(\[\d+\])?: (\*\*\* \[|Target |Leaving |Entering )|collect2:|ninja: build stopped"
)


class BuildSources(Sources):
    def present(self, file: str) -> str:
        """A compiler's relative path starts in whichever folder the build ran it."""
        path = super().present(file)
        if not os.path.exists(path) and not os.path.isabs(file):
            ending = re.sub(r"^(\.\.?/)+", "", file)
            found = (str(own) for own in sorted(self.folder.rglob("*")))
            path = next((own for own in found if own.endswith(f"/{ending}")), path)
        return os.path.realpath(path)


def build_failure(printed: str, sources: BuildSources) -> Finding:
    """Raises GraderError if the machine or a compiler is at fault."""
    output, main = COLOUR.sub("", printed), Location(str(sources.main))
    if errors := compile_errors(output, sources, sources.main):
        return errors[0].finding
    if found := UNDEFINED.search(output):
        if feature := feature_of(found[1]):
            return Finding.of("unsupported", "grader-lacks", feature=feature).at(main)
        return Finding.of(
            "compile-error", "never-defined", "define-it", name=as_text(found[1], 200)
        ).at(main)
    if found := DEFINED_TWICE.search(output):
        return Finding.of(
            "compile-error", "defined-twice", "define-once", name=as_text(found[1], 200)
        ).at(main)
    if TOOL_CRASHED.search(output):
        raise tool_failure(output)
    lines = [line for line in output.splitlines() if line.strip() and not CONSEQUENCES.match(line)]
    detail = " ".join(" ".join(lines[-3:]).replace(f"{sources.folder}/", "").split())
    return Finding.of("compile-error", "build-fails", detail=as_text(detail, 400).rstrip("."))
