"""Options that several commands take."""

from typing import Annotated

import typer

Device = Annotated[
    str | None,
    typer.Option(
        help="T4, A100, RTX3090, L4, H100, lecture, or one from grader.toml. "
        "[default: the course's, or else H100]"
    ),
]
