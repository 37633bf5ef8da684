"""Courses whose assignment X is graded by commands."""

import shutil
from textwrap import dedent

from pytest_cudagrader.grader.authoring.validation import flaws
from pytest_cudagrader.grader.backends import Backend
from pytest_cudagrader.grader.commands.model_results import record_for_release
from pytest_cudagrader.grader.course.assignment import load_with_every_case
from pytest_cudagrader.grader.grading import grade_submission
from pytest_cudagrader.grader.sources.snapshot import write_files
from tests.support.warm import shared_spawner

# Gives `solve` random floats, on the device or with -DON_HOST on the host, and wants their squares.
CHECKER = r"""
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <vector>
void solve(const float* in, float* out, int n);
__global__ void clear(float* out) { out[blockIdx.x] = 0; }

int main(int, char** arguments) {
    int n = atoi(arguments[1]), bytes = n * sizeof(float), wrong = 0;
    std::vector<float> in(n), out(n);
    srand(time(0));
    for (float& value : in) value = 1 + rand() / (float)RAND_MAX;
#ifdef ON_HOST
    solve(in.data(), out.data(), n);
#else
    float *from, *to;
    cudaMalloc(&from, bytes), cudaMalloc(&to, bytes);
    cudaMemcpy(from, in.data(), bytes, cudaMemcpyHostToDevice);
    clear<<<n, 1>>>(to);
    solve(from, to, n);
    cudaMemcpy(out.data(), to, bytes, cudaMemcpyDeviceToHost);
#endif
    for (int k = 0; k < n; k++) wrong += !(fabs(out[k] - in[k] * in[k]) < 1e-3);
    printf("%s\nafter %ld us\n", wrong ? "FAIL" : "pass", clock());
    return wrong && !getenv("ONLY_PRINT");
}
"""
# What every solution starts with. `each(n, f)` launches f(i) for every i below n.
PRELUDE = """#include <unistd.h>
#include <cstdio>
#include <cstdlib>
#include <vector>
template <class F> __global__ void run(int n, F f) { int i = blockIdx.x * 128 + threadIdx.x; if (i < n) f(i); }
template <class F> void each(int n, F f) { run<<<(n + 127) / 128, 128>>>(n, f); }
#define EACH(n, statement) each(n, [=] __device__(int i) { statement; })
inline float* upload(const float* from, int n) {
    float* to; cudaMalloc(&to, 4 * n); cudaMemcpy(to, from, 4 * n, cudaMemcpyDefault); return to; }
inline std::vector<float> fetch(const float* from, int n) {
    std::vector<float> to(n); cudaMemcpy(to.data(), from, 4 * n, cudaMemcpyDefault); return to; }
"""
ON_DEVICE = "EACH(n, out[i] = in[i] * in[i]);"
ON_HOST = (
    "float* a = upload(in, n); EACH(n, a[i] *= a[i]); cudaMemcpy(out, a, 4 * n, cudaMemcpyDefault);"
)


def solution(body):
    return f"{PRELUDE}void solve(const float* in, float* out, int n) {{\n{dedent(body)}\n}}\n"


class CommandCourse:
    def __init__(self, folder):
        self.folder = folder

    def write(self, files):
        write_files({name: dedent(text).encode() for name, text in files.items()}, self.folder)
        return self

    def define(self, keys, task):
        head = f"format = 1\n[assignments.X]\n{keys}\n[assignments.X.tasks.f]\n"
        return self.write({"grader.toml": f"{head}{task}\ncorrectness = {{ points = 90 }}\n"})

    def squares(self, task='commands = { a = "./check 5000" }', on_host=False, model=None):
        """The assignment of CHECKER."""
        flags = "--extended-lambda -DON_HOST" if on_host else "--extended-lambda"
        keys = f'file = "work.cu"\nbuild = "nvcc {flags} check.cu work.cu -o check"'
        return self.define(keys, f"{task}\nsanitizer = {{ points = 10 }}").write(
            {
                "assignments/X/check.cu": CHECKER,
                "assignments/X/work.cu": solution(""),
                "reference/X/work.cu": solution(model or (ON_HOST if on_host else ON_DEVICE)),
            }
        )

    def load(self):
        return load_with_every_case(self.folder, "X").on_backend("emulator")

    def released(self):
        record = record_for_release(self.load(), shared_spawner())
        (self.folder / "assignments/X/model_results.json").write_bytes(record)
        shutil.rmtree(self.folder / "reference")
        return self

    def weaknesses(self):
        return flaws(self.load(), [])

    def grade(self, source, name="work.cu", spawner=None, assignment=None):
        self.write({f"work/{name}": source})
        spawner, assignment = spawner or shared_spawner(), assignment or self.load()
        return grade_submission(assignment, self.folder / "work", Backend("emulator"), spawner)
