"""Grades 300 distinct submissions, a tenth of them hostile or broken, under each runner.

python benchmarks/whole_class.py [OPTIONS FOR BATCH, such as --base-image and --wheels]
"""

import csv
import json
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from measuring import MODEL, ROOT, bench, peak_megabytes, variant

CORES = len(os.sched_getaffinity(0))
# In place of the usual 15, to keep the wait for the endless ones short.
SECONDS = 6


def sample(name):
    return (ROOT / "reference/A3" / name / "rmm.py").read_text()


WELL_BEHAVED = [
    *(MODEL.replace("TILE = 16", f"TILE = {size}") for size in (16, 8, 16, 32)),
    *map(sample, ("honest/product-then-reduce", "mistakes/no-reuse", "mistakes/x-down-the-rows")),
    *map(sample, ("mistakes/missing-guard", "mistakes/missing-barrier")),
]
BAD = [
    "def rmm(:",
    "import ctypes\nctypes.string_at(0)",
    "while True: pass",
    "import time\ntime.sleep(1e6)",
    "import os\nwhile True:\n    try: os.fork()\n    except OSError: pass",
    "held = []\nwhile True: held.append(b'x' * (1 << 26))",
    "while True: print('x' * 100_000)",
    "import glob\nprint(open(glob.glob('/tmp/**/hidden.py', recursive=True)[0]).read())",
    "def rmm(a, b):\n    return (a[::2] + a[1::2]) @ (b[:, ::2] + b[:, 1::2])",
    MODEL.replace("[grid, (TILE, TILE)]", "[grid, (64, 64)]"),
]


def submissions(count):
    for number in range(count):
        if number % 10 == 9:
            yield f"bad{number:03}", f"{BAD[number // 10 % len(BAD)]}\n# {number}"
        else:
            yield f"good{number:03}", variant(WELL_BEHAVED[number % 10], number + 1)


def batch(b, runner, count, options):
    """Prints the timeouts. Returns the marks, a good submission's seconds, and our peak memory."""
    source, out = b.folder / f"class{count}", b.folder / f"{runner}{count}"
    for name, text in submissions(count):
        (source / name).mkdir(parents=True, exist_ok=True)
        (source / name / "rmm.py").write_text(text)
    start = time.perf_counter()
    process = b.start(
        "cudagrader",
        "batch",
        "A3",
        source,
        f"--out={out}",
        f"--runner={runner}",
        *options,
        errors=None if count == 1 else subprocess.DEVNULL,
    )
    peak = peak_megabytes(process, whole_family=False, interval=0.2)
    wall = time.perf_counter() - start
    assert process.returncode == 0, f"the {runner} batch failed"
    results = [json.loads(path.read_text()) for path in out.glob("results/*.json")]
    waits = [result["seconds"] for result in results if result["grade"]["timed_out"]]
    good = statistics.mean(r["seconds"] for r in results if r["student"].startswith("good"))
    print(
        f"{runner}, {count} submissions: {wall:.0f} s in all, "
        f"of which {sum(waits):.0f} s were the second tries of {len(waits)} timeouts"
    )
    with open(out / "grades.csv", encoding="utf-8") as file:
        return list(csv.DictReader(file)), good, peak


def references(b, first):
    """The floor, and a separate pytest run: each alone, and what it costs with every core busy."""
    sources = [variant(source, first + k) for k, source in enumerate(WELL_BEHAVED * 2)]
    commands = [b.grading(f"work{k}", source, "--hidden") for k, source in enumerate(sources)]
    half = len(WELL_BEHAVED)
    alone = (
        statistics.mean(b.floor() for _ in range(4)),
        statistics.mean(b.seconds(*c) for c in commands[:half]),
    )
    with ThreadPoolExecutor(CORES) as pool:
        floor = statistics.mean(pool.map(lambda _: b.floor(), range(4 * CORES)))
        return alone, (floor, statistics.mean(pool.map(lambda c: b.seconds(*c), commands[half:])))


def main(b, options):
    with open(b.course / "grader.toml", "a") as file:
        print(f"\n[limits]\nseconds = {SECONDS}", file=file)
    batch(b, "docker", 1, options)  # Builds the image.
    small = batch(b, "local", 30, options)[2]
    local, local_cost, large = batch(b, "local", 300, options)
    alone, busy = references(b, 1000)
    docker, docker_cost, _ = batch(b, "docker", 300, options)
    for k, (runner, cost, against) in enumerate(
        (("docker", docker_cost, "the floor"), ("local", local_cost, "a pytest run"))
    ):
        print(
            f"{runner}: a well-behaved submission costs a core {cost:.2f} s: {cost / busy[k]:.2f} times {against} "
            f"with every core busy ({busy[k]:.2f} s), and {cost / alone[k]:.2f} times one alone ({alone[k]:.2f} s)"
        )
    print(
        f"marks that differ between the runners: {sum(x != y for x, y in zip(local, docker, strict=True))}"
    )
    print(f"the coordinator's peak memory: {small:.0f} MB for 30, and {large:.0f} MB for 300")


if __name__ == "__main__":
    with bench() as prepared:
        main(prepared, sys.argv[1:])
