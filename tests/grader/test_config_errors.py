"""A grader.toml that was pasted from a page or a word processor is refused by its cause."""

import pytest

from pytest_cudagrader.grader.course.config_file import read_config
from pytest_cudagrader.system.errors import UsageError


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("format =\u00a01\n", "it has a no-break space there"),
        ("format = 1\r\ndevice = \u201cT4\u201d\r\n", "left double quotation mark"),
        ("```toml\nformat = 1\n```\n", "(at line 1, column 1): ```toml"),
        ('format = "1"\n', "without quotes"),
        ("format = 1\npackages = [", "at end of document"),
    ],
)
def test_the_error_shows_what_to_mend(tmp_path, text, words):
    (tmp_path / "grader.toml").write_bytes(text.encode())
    with pytest.raises(UsageError) as raised:
        read_config(tmp_path)
    assert words in str(raised.value)
