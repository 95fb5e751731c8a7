"""The `harness` command. Each command imports what it needs when it runs, to start quickly."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import threading
from typing import Annotated

import typer

from harness.cli import (
    compare,
    data,
    export,
    plan,
    plugins,
    predict,
    run,
    score,
    search,
    store,
    surveys,
)
from harness.errors import HarnessError

app = typer.Typer(
    help="Train, score and run sound event detectors.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(search.search)
app.command(cls=surveys.AudioListCommand)(search.review)
for command in (
    run.run,
    plan.plan,
    predict.predict,
    predict.classes,
    export.export,
    score.score,
    compare.compare,
    plugins.plugins,
    store.store,
):
    app.command()(command)
for audio_command in (surveys.summarize, surveys.clips):
    app.command(cls=surveys.AudioListCommand)(audio_command)
app.add_typer(data.app, name="data")


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from harness.report.terminal import escape_text

        print(f"Note: {escape_text(record.getMessage())}", file=sys.stderr)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"sed-harness {version('sed-harness')}")
        raise typer.Exit


@app.callback()
def _configure_logging(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    logger = logging.getLogger("harness")
    logger.handlers, logger.propagate = [_NoteHandler()], False


def _resend_dropped_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Resend a KeyboardInterrupt that was raised in a finalizer, where Python ignores it."""
    if unraisable.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGTERM)).start()
    else:
        sys.__unraisablehook__(unraisable)


def _use_utf8_when_redirected() -> None:
    """Windows encodes redirected output in a legacy code page, which lacks most characters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


def main() -> None:
    # Importing torch creates many objects that live until exit. With the default threshold, and
    # again at exit, the garbage collector would traverse all of them.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    _use_utf8_when_redirected()
    # Treat SIGTERM like Ctrl-C, so that workers and Slurm jobs are terminated before exit.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = _resend_dropped_interrupt
    try:
        app(prog_name="harness")
    except (HarnessError, OSError) as error:
        sys.exit(f"error: {error}")
