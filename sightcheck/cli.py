"""The command line: its commands, and how errors leave it."""

import gc
import logging
import os
import sys
from typing import Annotated

import typer

from sightcheck.commands.device import accept_view, approve, estimate, run
from sightcheck.commands.parsing import Command, DataTakesSeveral
from sightcheck.commands.server import audit, collect
from sightcheck.commands.workstation import demo, doctor, evaluate, export
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.memory import MEMORY_ADVICE, TooLargeToDecode, lacks_memory
from sightcheck.runtime.common.urls import may_be_url

app = typer.Typer(
    help="Run a vision model and estimate its accuracy without labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks would show passwords among the local variables
)
for command in export, estimate, evaluate, run, approve, accept_view, collect, doctor, demo:
    parser = DataTakesSeveral if command in (export, evaluate) else Command
    app.command(cls=parser, context_settings={"auto_envvar_prefix": "SIGHTCHECK"})(command)
app.add_typer(audit, name="audit")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print("sightcheck", version("sightcheck"))
        raise typer.Exit


@app.callback()
def _take_version(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("sightcheck").setLevel(logging.INFO)
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # it would repeat our own words on a damaged image
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # frames run side by side, and its own threads would spin
    gc.set_threshold(50_000)  # imports make objects that all live on, so searching them early finds nothing
    try:
        app()
    except Exception as error:
        if lacks_memory(error):
            what = f" to decode {error}" if type(error) is TooLargeToDecode else ""
            sys.exit(f"Error: There is not enough memory{what}: {MEMORY_ADVICE}.")
        if isinstance(error, OSError):
            cause = error.strerror if may_be_url(str(error.filename)) else error
            sys.exit(f"Error: {cause}. Check the path, its permissions and the free space.")
        if isinstance(error, SightcheckError):
            sys.exit(f"Error: {error}")
        raise
    finally:
        gc.freeze()  # spares Python its last search, at exit
