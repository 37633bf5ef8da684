"""A source's language, code and functions are read from its text."""

import pytest

from pytest_cudagrader.grader.sources.code import (
    language_of,
    names_defined,
    qualified_names,
    without_comments,
)


@pytest.mark.parametrize(
    ("language", "text", "code"),
    [
        (".py", '"""Name: Ann"""\r\n# ID 7\r\n\r\nx = 1  # one\r\n', "x = 1\n"),
        (".py", "def f():\n    'Twice.'\n    return '#'", "def f():\n    return '#'\n"),
        (".py", 'link(\n"""# C++"""\n)', 'link(\n"""# C++"""\n)\n'),
        (".py", "f(1,  # it's one\n", "f(1,\n"),
        (".cu", "/* Name:\n Ann */\n#define N 1'000 // it's\n", "#define N 1'000\n"),
        (".cu", 'puts("// a"); f(R"(/*)", \'"\'); // b', 'puts("// a"); f(R"(/*)", \'"\');\n'),
    ],
)
def test_only_comments_are_left_out(language, text, code):
    assert without_comments(text.encode(), language) == code


@pytest.mark.parametrize(
    ("name", "text", "language"),
    [
        ("rmm", "import numpy as np", ".py"),
        ("rmm.zip", "def rmm(a, b) return a", ".py"),
        ("rmm.py", "__global__ void k() {}", ".cu"),
        ("rmm.cu", "from numba import cuda", ".py"),
        ("rmm.txt", 'import cupy\nk = """\n#include <cuda.h>\nint x;\n"""', ".py"),
        ("rmm.py", "def f():\n    x = 1;\n    y = 2;", ".py"),
        ("RMM.CU", "", ".cu"),
        ("rmm.py.txt", "x = 1", ".py"),
        ("rmm.txt", "I used tiles of 16; they were faster.", ""),
    ],
)
def test_the_text_shows_the_language(name, text, language):
    assert language_of(name, text.encode()) == language


def test_a_function_that_is_only_declared_or_called_is_not_defined():
    cpp = """int declared(int); template <class T> __global__ void __launch_bounds__(64) k(T* a) {
    if (called(1)) {} else if (a) {} } struct Tile { }; float *made
    (int n)
    { return called(n); }"""
    assert names_defined(cpp, ".cu") == {"k", "Tile", "made"}
    assert names_defined("from a import b\ndef f():\n  g = b()\nh = f", ".py") == {"f", "h"}


def test_a_cpp_name_has_the_namespaces_and_classes_around_it():
    cpp = """namespace lab { namespace naive { void scan() { if (1) {} } } struct Tile { int at() {} };
    void Filter::apply() {} } namespace a::b { namespace { void hidden() {} } } int top() {}"""
    expected = "lab::naive::scan lab::Tile lab::Tile::at lab::Filter::apply a::b::hidden top"
    assert qualified_names(cpp, ".cu") == set(expected.split())
