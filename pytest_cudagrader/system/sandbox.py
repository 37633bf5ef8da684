"""Confines a forked process on Linux, with whichever layers the machine allows."""

import contextlib
import os
import resource
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pytest_cudagrader.system import limits, linux
from pytest_cudagrader.system.resources import PACKAGE, SOLUTIONS
from pytest_cudagrader.system.toolchain import package_folders

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib64", "/sys/devices/system/cpu"),
    *("/etc/ld.so.cache", "/etc/alternatives", "/etc/localtime"),
)
DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")
# User ids that no account has. The second range is for containers that map only 65,536 ids.
SPARE_USERS = range(1_900_000_000, 2_000_000_000), range(61_184, 65_519)


@dataclass(frozen=True)
class Cell:
    """The terms on which one process is confined.

    `layers` names the mechanisms to use. `folder` is where the process may write, and `hidden` has
    paths that it must not read. `stage` is any empty folder, on which its root is built.
    """

    layers: tuple[str, ...]
    stage: str
    folder: str = ""
    hidden: tuple[str, ...] = ()
    threads: int = limits.THREADS


@cache
def _installation() -> list[Path]:
    """The paths of the system and of Python, which a confined process may read.

    Folders on sys.path that hold other things besides packages are left out.
    """
    paths = [*map(Path, SYSTEM), PACKAGE]
    for prefix in {sys.prefix, sys.base_prefix}:
        paths += [Path(prefix, part) for part in ("bin", "lib", "lib64", "pyvenv.cfg")]
    for folder in package_folders():
        # Some installers only link each package in.
        paths += [folder, *(p.resolve() for p in folder.glob("*") if p.is_symlink())]
    return sorted({form for p in paths if os.path.exists(p) for form in (p, p.resolve())})


def _secrets(cell: Cell) -> list[Path]:
    """The paths to hide, with every other name that a link in the installation gives them."""
    real = [path.resolve() for path in (*map(Path, cell.hidden), *SOLUTIONS) if path.exists()]
    return real + [
        shown / path.relative_to(shown.resolve())
        for shown in _installation()
        for path in real
        if shown != shown.resolve() and path.is_relative_to(shown.resolve())
    ]


def separate(cell: Cell) -> None:
    """Make new namespaces, in the parent of the process to be confined.

    The caller's next child becomes the first process of the PID namespace (pid_namespaces(7)).
    """
    user, group = os.getuid(), os.getgid()
    spaces = linux.NEW_MOUNTS | linux.NEW_IPC | linux.NEW_PIDS | linux.NEW_NETWORK
    linux.call("unshare", spaces | linux.NEW_USERS if user else spaces)
    # setgroups must be denied before gid_map is written (user_namespaces(7)).
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items() if user else ():
        Path("/proc/self", name).write_text(text)
    linux.mount("", "/", "", linux.RECURSIVE | linux.PRIVATE)
    options = f"mode=755,size={limits.SCRATCH_BYTES},nr_inodes=20000"
    linux.mount("tmpfs", cell.stage, "tmpfs", linux.NO_SETUID, options)


def _change_root(cell: Cell) -> None:
    """Move into a new root with the installation, less its secrets, and a copy of the folder."""

    def inside(path: str | Path, is_folder: bool = True) -> Path:
        place = Path(cell.stage, Path(path).relative_to("/"))
        place.parent.mkdir(parents=True, exist_ok=True)
        if not place.exists():
            place.mkdir() if is_folder else place.touch()
        return place

    for path in ("/tmp", "/dev/shm"):
        inside(path).chmod(0o1777)
    wanted = dict.fromkeys(_installation(), True) | dict.fromkeys(_secrets(cell), False)
    for place, shown in sorted(wanted.items()):
        if shown == next((wanted[parent] for parent in place.parents if parent in wanted), False):
            continue
        if shown:
            linux.bind_read_only(place, inside(place, place.is_dir()))
        elif place.is_dir():
            linux.mount("tmpfs", inside(place), "tmpfs", 0, "mode=755,size=4k,nr_inodes=200")
        else:
            linux.mount(os.devnull, inside(place), "", linux.BIND)
    for device in DEVICES:
        linux.mount(device, inside(device, False), "", linux.BIND)
    with contextlib.suppress(PermissionError):  # Refused if a container masks parts of /proc.
        linux.mount("proc", inside("/proc"), "proc", linux.READ_ONLY | linux.INERT)
    if cell.folder:
        shutil.copytree(cell.folder, inside(cell.folder), dirs_exist_ok=True)
    os.chroot(cell.stage)


def _become_nobody(folder: str) -> None:
    """Switch to a random unused user, and give `folder` to that user.

    A new user each time shares no files, and no count of processes, with another sandbox.
    """
    highest = max(
        int(line.split()[0]) + int(line.split()[2])
        for line in _text("/proc/self/uid_map", "0 0 65536").splitlines()
    )
    user = secrets.choice(SPARE_USERS[highest < SPARE_USERS[0].stop])
    for parent, _, files in os.walk(folder):
        for name in (".", *files):
            os.chown(os.path.join(parent, name), user, user, follow_symlinks=False)
    os.setgroups([])
    os.setgid(user)
    os.setuid(user)
    # A change of user resets this flag (prctl(2)); the process needs it to read its own /proc.
    linux.set_option(linux.SET_DUMPABLE, 1)


def _text(path: str, otherwise: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return otherwise


def _readable(path: Path, hidden: list[Path]) -> Iterator[tuple[Path, int]]:
    """Landlock rules that allow reading all of `path` but the `hidden` paths.

    Landlock can only allow, so a folder that holds a secret is allowed piece by piece.
    """
    if path in hidden:
        return
    if not any(secret.is_relative_to(path) for secret in hidden):
        yield path, linux.READ | linux.LIST | linux.EXECUTE
        return
    yield path, linux.LIST
    for part in path.iterdir():
        yield from () if part.is_symlink() else _readable(part, hidden)


def _restrict_files(cell: Cell) -> None:
    hidden, shown = _secrets(cell), {path.resolve() for path in (*_installation(), Path("/proc"))}
    writable = filter(os.path.exists, (*DEVICES, "/dev/shm", cell.folder))
    rules = [rule for path in shown for rule in _readable(path, hidden)]
    linux.restrict_files([*rules, *((Path(path), linux.EVERYTHING) for path in writable)])


def enter(cell: Cell) -> None:
    """Confine this process, for good. With namespaces, its parent must have called `separate`."""
    os.umask(0o022)
    with contextlib.suppress(OSError):  # When memory runs out, the program goes before the grader.
        Path("/proc/self/oom_score_adj").write_text("1000" if cell.folder else "500")
    # RLIMIT_NPROC counts all of a user's threads (getrlimit(2)). The machine's total, from
    # /proc/loadavg (proc(5)), is an upper bound on how many the user has already.
    others = int(_text("/proc/loadavg", "0 0 0 0/4096").split()[3].partition("/")[2])
    if "namespaces" in cell.layers:
        _change_root(cell)
    os.chdir("/")
    if "user" in cell.layers:
        _become_nobody(cell.folder)
        others = 0
    for kind, most in (
        (resource.RLIMIT_NPROC, others + cell.threads),
        (resource.RLIMIT_FSIZE, limits.SCRATCH_BYTES),
    ):
        with contextlib.suppress(ValueError):  # A lower limit is in force already.
            resource.setrlimit(kind, (most, most))
    linux.drop_privileges()
    if "landlock" in cell.layers:
        _restrict_files(cell)
    if "seccomp" in cell.layers:
        linux.filter_calls()
    # Libraries look for a place to write and a user's name, and this user has no account.
    os.environ.update(dict.fromkeys(("HOME", "TMPDIR"), cell.folder or "/"))
    os.environ.update(dict.fromkeys(("USER", "LOGNAME"), "student"))
    os.environ.pop("XDG_CACHE_HOME", None)
    tempfile.tempdir = None


def _succeeds(action: Callable[[], bool]) -> bool:
    """Whether `action` returns true when run in a forked child."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        os._exit(not action())
    finally:
        os._exit(1)


def _works(cell: Cell) -> bool:
    """Whether a process confined to `cell` can still read Python and this package."""

    def inside() -> bool:
        enter(cell)
        return bool(Path(os.__file__).read_bytes() and Path(__file__).read_bytes())

    def outside() -> bool:
        if "namespaces" in cell.layers:
            separate(cell)
        return _succeeds(inside)

    return _succeeds(outside)


def working_layers(wanted: Sequence[str], stage: str) -> tuple[str, ...]:
    """The wanted layers that work on this machine.

    A layer is kept if a process can still read Python under that layer and the ones kept before.
    """
    _installation()  # Fills the cache, for every fork to inherit.
    layers: tuple[str, ...] = ()
    for layer in wanted:
        needless = layer == "landlock" and "namespaces" in layers
        if not needless and _works(Cell((*layers, layer), stage)):
            layers += (layer,)
    return layers
