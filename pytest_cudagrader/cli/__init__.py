"""The `cudagrader` command."""

import sys
import traceback

import typer

from pytest_cudagrader.cli.authoring import init, new, release, validate
from pytest_cudagrader.cli.doctor import doctor
from pytest_cudagrader.cli.occupancy import occupancy
from pytest_cudagrader.cli.profile import profile
from pytest_cudagrader.errors import GraderError, UsageError
from pytest_cudagrader.reports.text import harmless

WRONG_USE, OUR_FAILURE = 2, 3

app = typer.Typer(
    help="Profile, check and grade numba.cuda programs without a GPU.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (init, new, validate, release, doctor, occupancy):
    app.command()(command)
# All that follows the script's name belongs to the script.
app.command(context_settings={"allow_interspersed_args": False})(profile)


def main() -> None:
    try:
        app()
    except (UsageError, GraderError) as error:
        print(harmless(f"cudagrader: {error}"), file=sys.stderr)
        sys.exit(WRONG_USE if isinstance(error, UsageError) else OUR_FAILURE)
    except Exception:  # Python's own status for this, 1, would blame the program under test.
        traceback.print_exc()
        sys.exit(OUR_FAILURE)
