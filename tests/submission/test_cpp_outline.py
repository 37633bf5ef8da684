"""Finding the declaration or the function that a line of C++ belongs to."""

import pytest

from pytest_cudagrader.submission.cuda_cpp.outline import Outline, blanked_but_directives

SOURCE = r"""#define OPEN {\
    {
namespace lab { extern "C" {
template <int N = 3> __global__ void __launch_bounds__(256) tile(float* a = nullptr) {
    printf("}", '}', R"x(}")x", 1'000);  // }
}
}
int table[] = {1, f(2)},
    more;
struct __align__(16) Pair : Base {
    Pair() : a{1}, b(2) {
    }
    int a, b;
    Pair& operator=(Pair other) { return *this; }
};
auto twice = [](int x) {
    return 2 * x; };
}
/* { */ std::vector<int> Pair::all(int n) const { return {}; }
"""


@pytest.mark.parametrize(
    ("line", "name", "first_line"),
    [
        (5, "tile", 4),
        (9, "", 8),
        (12, "Pair", 11),
        (13, "", 10),
        (14, "operator", 14),
        (17, "", 16),
        (19, "all", 19),
    ],
)
def test_a_line_belongs_to_one_function_or_declaration(line, name, first_line):
    outline = Outline(SOURCE)
    (found,) = outline.on_line(line)
    assert (found.name, outline.line_at(found.start)) == (name, first_line)


@pytest.mark.parametrize("text", ["void f() { {}\n", "void f() {} }\n", "{" * 5000 + "}" * 5000])
def test_nothing_is_guessed_where_braces_do_not_match(text):
    assert Outline(text).on_line(1) == []


def test_a_definition_is_distinguished_from_a_declaration_a_call_and_a_comment():
    text = (
        "void f(int);\n// void f(int) {}\nvoid g() { if (f(1)) {} f(2); }\nvoid\nlab::f(int n)\n{\n"
    )
    assert [Outline(text).definition_of(name) for name in ("f", "g", "h")] == [5, 3, 0]


def test_blanking_keeps_line_breaks_and_directives():
    text = ' a;\n  #define B \\\n 1\n/*\n#if 0\n*/ "#c"\n'
    assert blanked_but_directives(text) == "   \n  #define B \\\n 1\n  \n     \n       \n"
