"""`mrc`. Each command imports what it needs only when it runs, so that `--help` is instant."""

import errno
import signal
from typing import Annotated

import typer

from mrc_dist import __version__, libraries
from mrc_dist.cli.answering import ask, calibrate, predict
from mrc_dist.cli.exporting import export
from mrc_dist.cli.messages import EXIT_FAILED, EXIT_MISTAKE, fail
from mrc_dist.cli.scoring import compare, evaluate, status
from mrc_dist.cli.serving import serve
from mrc_dist.cli.training import config, doctor, prepare, recipes, run
from mrc_dist.errors import Halted, UserError, disk_full_message, is_disk_full

app = typer.Typer(
    help="Train, ensemble and score reading-comprehension models. Start with: mrc run demo",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_TAKING_A_MODEL = (predict, ask, serve, calibrate, export)
for command in (run, recipes, config, prepare, *_TAKING_A_MODEL, compare, evaluate, status, doctor):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mrc-dist {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with libraries.explained():
            app(arguments, prog_name="mrc")
    except UserError as error:
        fail(str(error), EXIT_MISTAKE)
    except Halted as error:
        fail(str(error), EXIT_FAILED)
    except OSError as error:
        if is_disk_full(error):
            fail(disk_full_message(error), EXIT_FAILED)
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        bad_path = error.errno in (errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.EROFS)
        if bad_path or isinstance(error, PermissionError | FileNotFoundError):
            fail(message, EXIT_MISTAKE)
        fail(message, EXIT_FAILED)
