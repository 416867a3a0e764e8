"""`mrc`. Each command imports what it needs only when it runs, so that `--help` is instant."""

import errno
import signal
import sys
from typing import Annotated, NoReturn

import typer

from mrc_dist import __version__, libraries
from mrc_dist.cli.answering import ask, calibrate, passages, predict
from mrc_dist.cli.exporting import export
from mrc_dist.cli.scoring import compare, evaluate, status
from mrc_dist.cli.serving import serve
from mrc_dist.cli.text import note
from mrc_dist.cli.training import config, doctor, prepare, recipes, run
from mrc_dist.errors import Halted, UserError, disk_full_message, is_disk_full

_FAILED = 1  # the work failed, or stopped early
_MISTAKE = 2  # the user must correct the command, a config or a file
_BAD_PATH = (errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.EROFS)

app = typer.Typer(
    help="Train, ensemble and score reading-comprehension models. Start with: mrc run demo",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_ANSWERING = (predict, ask, passages, serve, calibrate, export)
for command in (run, recipes, config, prepare, *_ANSWERING, compare, evaluate, status, doctor):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if version:
        print(f"mrc-dist {__version__}")
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with libraries.explained():
            app(arguments, prog_name="mrc")
    except UserError as error:
        _fail(str(error), _MISTAKE)
    except Halted as error:
        _fail(str(error), _FAILED)
    except OSError as error:
        if is_disk_full(error):
            _fail(disk_full_message(error), _FAILED)
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        is_refused = isinstance(error, PermissionError | FileNotFoundError)
        _fail(message, _MISTAKE if is_refused or error.errno in _BAD_PATH else _FAILED)


def _fail(message: str, status: int) -> NoReturn:
    note(f"mrc: {message}")
    sys.exit(status)
