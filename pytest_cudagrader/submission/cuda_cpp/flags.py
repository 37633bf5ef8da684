"""Sorts the flags of a Makefile's nvcc line into those for compiling and those for linking."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_cudagrader.system.errors import GraderError
from pytest_cudagrader.system.nvcc_options import NVIDIA_LIBRARY, OLD_STANDARD, read_flag

# What we decide ourselves, by nvcc's long names: the kind of output and its place, the target, the
# tools, the debugging information, and how messages are printed. Warnings never fail a build.
IGNORED = re.compile(
    r"cuda|cubin|fatbin|ptx|optix-ir|ltoir|preprocess|compile|device-[lw].*|link|lib|run.*|shared"
    r"|relocatable-link|no-device-link|.*dependenc.*|output-.*|keep|keep-dir|save-temps|time"
    r"|objdir-as-tempdir|clean-targets|dryrun|verbose|threads|resource-usage|fdevice-syntax-only"
    r"|gpu-architecture|gpu-code|generate-code|.*lto|dlink-time-opt|no-compress|compress-mode"
    r"|compiler-bindir|archiver-binary|cudart|cudadevrt|(ptxas|nvlink|archive)-options"
    r"|profile|debug|device-debug|dopt|generate-line-info|source-in-ptx|fdevice-sanitize"
    r"|Werror|diag-error|fmax-errors|brief-diagnostics"
)
# These make g++ emit code that needs a runtime of its own, or change the form of its messages.
IGNORED_ON_HOST = re.compile(r"-fsanitize.*|-flto.*|-pg|--coverage|-fdiagnostics-.*|-std=.*")


@dataclass
class Flags:
    """`standard` is empty unless the course names one that is older than C++17."""

    compiling: list[str] = field(default_factory=list)
    libraries: list[str] = field(default_factory=list)
    library_folders: list[Path] = field(default_factory=list)
    include_folders: list[Path] = field(default_factory=list)
    pre_included: list[str] = field(default_factory=list)
    standard: str = ""
    is_relocatable: bool = False
    is_all_cuda: bool = False


def _parsed(words: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Each option's long name and its value. A word that nvcc does not know has no name."""
    rest = iter(words)
    for word in rest:
        if (flag := read_flag(word, rest)).lacks_value:
            raise GraderError(f"the compiler's flag {word} lacks its value")
        yield flag.name, flag.value if flag.option else word


def _expanded(words: Sequence[str], folder: Path) -> Iterator[tuple[str, str | None]]:
    """The options, with options files expanded and libraries taken from linker options."""
    for name, value in _parsed(words):
        parts = (value or "").split(",")
        if name == "options-file":
            for part in parts:
                try:
                    yield from _parsed(shlex.split((folder / part).read_text()))
                except (OSError, ValueError) as error:
                    raise GraderError(f"the options file {part} cannot be read") from error
        elif name == "linker-options":
            yield from _parsed(re.findall(r"(?<![^\s,])-[lL][^\s,]+", value or ""))
        else:
            yield name, value


def read_flags(words: Sequence[str], folder: Path) -> Flags:
    """Paths are relative to `folder`. An unknown flag is kept, so that nvcc names it."""
    flags = Flags()
    for name, given in _expanded(words, folder):
        value = given or ""
        parts = value.split(",")
        if not name:
            flags.compiling.append(value)
        elif name == "library":
            flags.libraries += [part for part in parts if not NVIDIA_LIBRARY.fullmatch(part)]
        elif name == "library-path":
            flags.library_folders += [folder / part for part in parts]
        elif name in ("device-c", "relocatable-device-code"):
            flags.is_relocatable = value != "false"
        elif name == "std" and (old := OLD_STANDARD.fullmatch(value)):
            flags.standard = "c++14" if old[1] else "c++11"
        elif name == "compiler-options":
            if kept := [w for w in re.split(r"[,\s]+", value) if not IGNORED_ON_HOST.fullmatch(w)]:
                is_whole = len(kept) == len(re.split(r"[,\s]+", value))
                flags.compiling += [f"--{name}", value if is_whole else ",".join(kept)]
        elif not IGNORED.fullmatch(name):
            flags.compiling += [f"--{name}"] if given is None else [f"--{name}", value]
            if name in ("include-path", "system-include"):
                flags.include_folders += [folder / part for part in parts]
            flags.pre_included += parts if name == "pre-include" else []
            flags.is_all_cuda |= (name, value) == ("x", "cu")
    return flags
