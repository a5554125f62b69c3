"""What commands print: JSON, tables, and a decision with its report files."""

import os
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from io import TextIOWrapper
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import click
import msgspec

from steelyard.cli.progress import progress_bar
from steelyard.engine.job import Progress
from steelyard.reports import terminal
from steelyard.service.files import replacing
from steelyard.service.pending import Interrupted
from steelyard.service.run import Format, Run

F = TypeVar("F", bound=Callable[..., Any])
FILE_FORMATS: dict[Format, str] = {
    "markdown": "a report for a pull request",
    "junit": "JUnit XML",
    "html": "one self-contained page",
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")


def report_options(command: F) -> F:
    """The options that `deliver` takes."""
    for name, what in reversed(FILE_FORMATS.items()):
        file = click.Path(dir_okay=False, path_type=Path)
        command = click.option(f"--{name}", type=file, help=f"Also write {what}.")(command)
    return json_option(command)


def deliver(
    work: Callable[[Progress | None], Run], as_json: bool, **files: Path | None
) -> NoReturn:
    """Do the work, print and write its reports, and exit with its decision."""
    with ExitStack() as stack:
        opened = {
            format: stack.enter_context(replacing(path))
            for format in FILE_FORMATS
            if (path := files[format])
        }
        try:
            with stdout_kept_clean(), _stopped_by_signals(), progress_bar() as progress:
                run = work(progress)
        except Interrupted as interrupted:
            run = interrupted.run
        for format, file in opened.items():
            with TextIOWrapper(file, "utf-8", newline="") as text:
                run.write(format, text)
    print_json(run.report) if as_json else print_report(run)
    raise click.exceptions.Exit(run.exit_code)


def print_json(value: Any) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value)))


def print_lines(values: Iterable[Any]) -> None:
    encode = msgspec.json.Encoder().encode
    sys.stdout.buffer.writelines(encode(value) + b"\n" for value in values)


def print_report(run: Run) -> None:
    print_text(terminal.render(run.report, **style()))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print_text(terminal.table(headers, rows, **style()))


def print_text(text: str) -> None:
    click.echo(text.rstrip("\n").encode(sys.stdout.encoding or "utf-8", "backslashreplace"))


def style() -> dict[str, Any]:
    color = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return {"color": color, "width": min(shutil.get_terminal_size((100, 24)).columns, 120)}


@contextmanager
def stdout_kept_clean() -> Iterator[None]:
    """What a user's function prints, from Python or below it, goes to standard error."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


@contextmanager
def _stopped_by_signals() -> Iterator[None]:
    """CI cancels a job with SIGTERM, which should end a run as cleanly as Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    interrupt = signal.signal(signal.SIGINT, signal.default_int_handler)
    terminate = signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, interrupt)
        signal.signal(signal.SIGTERM, terminate)
