"""Marks for tests' parameters."""

import pytest


def thorough(values):
    """More inputs for a test that has some already. They run only with --thorough."""
    rows = (value if isinstance(value, tuple) else (value,) for value in values)
    return [pytest.param(*row, marks=pytest.mark.thorough) for row in rows]
