"""A notebook is read as one script, in which each cell keeps its lines."""

import json

import pytest

from pytest_cudagrader.system.notebooks import BrokenNotebook, cells_in, read_notebook
from tests.support.notebooks import notebook


def read(*cells):
    return read_notebook("a.ipynb", notebook(*cells).encode())


@pytest.mark.parametrize(
    ("cell", "values"),
    [
        ("!pip install x\nx = 1", {"x": 1}),
        ("%timeit 1 / 0\nx = 1", {"x": 1}),
        ("%%time\nx = 1", {"x": 1}),
        ("%%timeit\nx = 1", {}),
        ("%%bash\nx=1", {}),
        ("%time x = 1", {"x": 1}),
        ("if True:\n    !ls\nx = 7 % 4", {"x": 3}),
        ("!echo \\\n  more\nx = 1", {"x": 1}),
        ('!ls\nx = """\n!kept"""', {"x": "\n!kept"}),
        ("  x = 1", {"x": 1}),
    ],
)
def test_only_python_is_run(cell, values):
    found = {}
    exec(
        read_notebook(
            "a.ipynb", notebook("pass").replace('"pass"', json.dumps(cell)).encode()
        ).script,
        {},
        found,
    )
    assert found == values


def test_cells_are_numbered_with_those_of_text_and_keep_their_lines():
    cells = cells_in(read("## Title", "!ls \\\n -l\nx = 1", "", "%%time\ny = 2").script.decode())
    assert list(cells) == ["a.ipynb, cell 2", "a.ipynb, cell 4"]
    assert [
        text.rstrip().split("\n").index(own)
        for text, own in zip(cells.values(), ["x = 1", "y = 2"], strict=True)
    ] == [2, 1]


def test_writefile_makes_files_only_inside_the_folder():
    names = "a.cu", "-a a.cu", "/content/b.h", "../c", "/etc/d"
    assert read(*(f"%%writefile {name}\nx" for name in names)).files == {
        "a.cu": b"x\nx\n",
        "b.h": b"x\n",
    }


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "JSON"),
        (b"[]", "JSON"),
        (b"{\n\n,}", "broken at line 3"),
        (b"{\n<<<<<<< HEAD\n", "git merge"),
    ],
)
def test_a_broken_notebook_is_refused_with_the_cause(data, cause):
    with pytest.raises(BrokenNotebook, match=cause):
        read_notebook("a.ipynb", data)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_notebook_may_be_saved_in_another_encoding(encoding):
    assert read_notebook("a.ipynb", notebook("x = 'é'").encode(encoding)) == read("x = 'é'")


@pytest.mark.parametrize("magic", ["%%cuda", "%%cu", "%%cuda -t --profile", "# Task 1\n%%cuda"])
def test_a_cuda_cell_is_a_program_that_keeps_its_lines(magic):
    cell = f"{magic}\nint main() {{}}"
    found = read("## Title", cell)
    (program,) = found.programs
    assert (program.cell, program.path, found.files) == ("a.ipynb, cell 2", "cell_2.cu", {})
    assert program.source.splitlines().index(b"int main() {}") == cell.count("\n")
    assert b"main" not in found.script


def test_a_cuda_cell_has_its_compilers_flags():
    (program,) = read('%%cuda -a "-c 1" -c "-DN=3 -O2"\nx').programs
    assert program.flags == ("-DN=3", "-O2")


def test_a_group_is_a_folder_with_the_shared_files_in_it():
    found = read(
        '%%cuda_group_save -n "k.h" -g "shared"\nh',
        "%%cuda_group_save --group=sum --name main.cu\nm",
        "%%cuda --name old.cu --compile true\no",
        "%%cuda_group_save -g .. -n out.cu\nx",
    )
    assert not found.files
    assert found.group_files == {
        **dict.fromkeys(["k.h", "shared/k.h", "sum/k.h", "src/k.h"], b"h\n"),
        **{"sum/main.cu": b"m\n", "src/old.cu": b"o\n"},
    }
    assert [program.path for program in found.programs] == ["sum/main.cu", "src/old.cu", "out.cu"]


def test_each_version_of_a_written_file_is_a_program():
    writes = "a.cu\none", "a.cu\ntwo", "-a a.cu\nmore", "/kaggle/working/b.cu\nb", "k.h\nh"
    found = read(*(f"%%writefile {text}" for text in writes))
    assert [(program.path, program.source) for program in found.programs] == [
        ("a.cu", b"one\n"),
        ("a.cu", b"two\nmore\n"),
        ("b.cu", b"b\n"),
    ]


@pytest.mark.parametrize(("kind", "is_run"), [("Code", True), ("cdoe", True), ("Markdown", False)])
def test_a_cell_of_an_unknown_type_is_run_with_a_note(kind, is_run):
    found = read_notebook("a.ipynb", notebook("x = 1").replace('"code"', f'"{kind}"').encode())
    assert (b"x = 1" in found.script) == is_run
    assert [f"cell 1 has the unknown type '{kind}'" in n for n in found.notes] == [True] * is_run
