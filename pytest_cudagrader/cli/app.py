"""Registers the commands, and turns their failures into messages and exit statuses."""

import io
import sys
import traceback

import typer

from pytest_cudagrader.cli.arguments import OUR_FAILURE, USAGE_ERROR
from pytest_cudagrader.cli.authoring import classroom50, gradescope, init, new, release, validate
from pytest_cudagrader.cli.batch import batch, mark, override, report
from pytest_cudagrader.cli.doctor import doctor
from pytest_cudagrader.cli.occupancy import occupancy
from pytest_cudagrader.cli.profile import ProfileCommand, profile
from pytest_cudagrader.cli.run import run as run_command
from pytest_cudagrader.cli.watch import watch
from pytest_cudagrader.system.errors import GraderError, UsageError
from pytest_cudagrader.system.text import harmless

app = typer.Typer(
    help="Profile, check and grade CUDA C++ and numba.cuda programs without a GPU.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
FOR_STUDENTS = watch, doctor, occupancy
FOR_AUTHORS = init, new, validate, release, classroom50, gradescope
FOR_GRADING = batch, report, override, mark
for command in (*FOR_STUDENTS, *FOR_AUTHORS, *FOR_GRADING):
    app.command()(command)
app.command(cls=ProfileCommand)(profile)
# Every argument after the command's name belongs to the command.
app.command("run", context_settings={"allow_interspersed_args": False})(run_command)


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A console may not encode every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (UsageError, GraderError) as error:
        print(harmless(f"cudagrader: {error}"), file=sys.stderr)
        sys.exit(USAGE_ERROR if isinstance(error, UsageError) else OUR_FAILURE)
    except Exception:  # Python's own status for this, 1, would blame the program under test.
        traceback.print_exc()
        sys.exit(OUR_FAILURE)
