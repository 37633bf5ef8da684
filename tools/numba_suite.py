"""Runs the tests that numba-cuda ships on the emulator, and lists the failures by cause.

    python tools/numba_suite.py [--jobs N] [MODULE...]

Only the tests that pass on a real H100 are run. MODULE is a name such as test_atomics. Progress
and the sanitizer's findings go to standard error. This file is also the pytest plugin that selects
those tests and supplies the fixture that they need.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PASS_ON_H100 = frozenset((HERE.parent / "tests/data/h100/numba_suite_h100.txt").read_text().split())
MODULES_PER_PROCESS = 8


def name_of(item: pytest.Item) -> str:
    owner = getattr(item, "cls", None)
    return item.path.stem + (f".{owner.__name__}" if owner else "") + f"::{item.name}"


@pytest.fixture(scope="class")
def initialize_from_pytest_config(request: pytest.FixtureRequest) -> None:
    request.cls._dump_failed_filechecks = False


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        item.user_properties.append(("name", name_of(item)))
    items[:] = [item for item in items if name_of(item) in PASS_ON_H100]


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if (report.when == "call" or not report.passed) and report.user_properties:
        crash = getattr(report.longrepr, "reprcrash", None)
        cause = "" if report.passed else crash.message if crash else str(report.longrepr)
        with open(os.environ["SUITE_RESULTS"], "a") as results:
            print(json.dumps([dict(report.user_properties)["name"], cause]), file=results)


def run(files: list[Path]) -> dict[str, str]:
    """Each test that ran, with the cause of its first failure or ""."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results")
        results.touch()
        command = [sys.executable, "-m", "pytest_cudagrader", "profile", "--backend=emulator"]
        command += [
            "--device=H100",
            "--json=report.json",
            "-m",
            "pytest",
            "-p",
            "numba_suite",
            "-p",
            "no:cacheprovider",
        ]
        command += ["--import-mode=importlib", "--pyargs"]
        command += [f"numba.cuda.tests.{file.parent.name}.{file.stem}" for file in files]
        environment = os.environ | {"PYTHONPATH": str(HERE), "SUITE_RESULTS": str(results)}
        subprocess.run(command, cwd=folder, env=environment, capture_output=True)
        report = Path(folder, "report.json")
        for finding in json.loads(report.read_text())["findings"] if report.exists() else ():
            place = f"{Path(finding['file']).name}:{finding['lines']}"
            print(f"{finding['kind']}: {place} {finding['message'][:200]}", file=sys.stderr)
        causes: dict[str, str] = {}
        for name, cause in map(json.loads, results.read_text().splitlines()):
            causes[name] = causes.get(name) or cause
    print(*(file.stem for file in files), file=sys.stderr)
    return causes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("modules", nargs="*", metavar="MODULE")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    module_of = {name: re.split(r"\.|::", name)[0] for name in PASS_ON_H100}
    modules = set(options.modules or module_of.values())
    if unknown := modules - set(module_of.values()):
        parser.error(f"no such module: {', '.join(sorted(unknown))}")
    root = Path(find_spec("numba_cuda").origin).parent / "numba/cuda/tests"
    files = [f for part in ("cudapy", "doc_examples") for f in sorted((root / part).glob("*.py"))]
    files = [file for file in files if file.stem in modules]
    shards = max(-(-len(files) // MODULES_PER_PROCESS), min(options.jobs, len(files)))
    with ThreadPoolExecutor(options.jobs) as pool:
        parts = pool.map(run, (files[k::shards] for k in range(shards)))
        causes = {name: cause for part in parts for name, cause in part.items()}

    wanted = sorted(name for name, module in module_of.items() if module in modules)
    failures = defaultdict(list)
    for name in wanted:
        if cause := causes.get(name, "did not run"):
            failures[" ".join(cause.split())[:200]].append(name)
    for cause, names in failures.items():
        print(cause, *names, sep="\n    ")
    failed = sum(map(len, failures.values()))
    print(f"{len(wanted) - failed} passed, {failed} failed")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
