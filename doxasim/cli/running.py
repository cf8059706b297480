"""What every command does around its job: progress, notices, `--json` and one-line errors."""

import json
import logging
import math
import os
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from doxasim.errors import InputError

if TYPE_CHECKING:
    from doxasim.records.files import Stored


class Answer(NamedTuple):
    """What a command prints: `text` for a terminal, or `fields` under `--json`."""

    text: str
    fields: dict[str, Any]
    result: "Stored | None" = None
    """The stored result, whose notices go into the JSON too."""


def run(job: Callable[[], Answer], as_json: bool, output: str | None) -> None:
    """Run a command's job with its progress and notices shown, and print its answer or a one-line error."""
    from doxasim import progress

    logging.getLogger("doxasim").handlers = [_Notices()]
    try:
        # Libraries print to stdout, which is for the answer alone.
        with progress.shown(), redirect_stdout(sys.stderr):
            answer = _with_scale(job())
    except (InputError, OSError) as error:
        raise click.ClickException(" ".join(str(error).split())) from error
    except MemoryError as error:
        raise click.ClickException("The machine ran out of memory. Ask for less at a time.") from error
    if as_json:
        notices = {key: _listed(answer, key) for key in ("notices", "notice_codes", "understood")}
        _print(json.dumps(_plain(answer.fields | notices), allow_nan=False))
    else:
        read = [f"Read {text}" for text in _listed(answer, "understood")]
        _print("\n".join([*read, answer.text, *([f"Wrote {output}"] if output else [])]))


class _Notices(logging.Handler):
    """A logging handler that prints each notice to stderr."""

    def emit(self, record: logging.LogRecord) -> None:
        click.echo(f"Notice: {record.getMessage()}", err=True)


def _with_scale(answer: Answer) -> Answer:
    """Add the result's opinion scale, if it has one, to the answer's text and JSON fields."""
    from doxasim.records import files

    if answer.result is None or "scale" not in answer.result.attrs:
        return answer
    scale = str(files.scale_of(answer.result))
    return Answer(f"Scale: {scale}\n{answer.text}", answer.fields | {"scale": scale}, answer.result)


def _print(text: str) -> None:
    try:
        click.echo(text)
    except BrokenPipeError:
        # A reader that has seen enough is no failure, and click ends quietly on this.
        raise
    except OSError as error:
        # Otherwise Python tries the unwritten text again as it exits, and reports that too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise click.ClickException(f"Cannot write the answer: {error.strerror}.") from error


def _listed(answer: Answer, key: str) -> list[str]:
    """Return the list that the answer's result stores as JSON in this attribute, or else an empty one."""
    return [] if answer.result is None else json.loads(answer.result.attrs.get(key, "[]"))


def set_up_jax() -> None:
    """Have JAX share a GPU, and keep its compiled code on disk so that the next command starts sooner.

    JAX reads these variables when it is imported. Only commands set them, since the library does not own its process.
    A cache that the user has set up is left alone.
    """
    import platformdirs

    # JAX would take three quarters of a GPU at once, and leave a local model too little.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if "jax" in sys.modules or "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    try:
        folder = platformdirs.user_cache_path("doxasim", appauthor=False, ensure_exists=True)
    except (OSError, RuntimeError):
        return
    if os.access(folder, os.W_OK):
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2 * 10**8))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        _empty_when_damaged(folder)


def _empty_when_damaged(folder: Path) -> None:
    """Empty JAX's compilation cache whenever JAX warns of a damaged entry, which it would never replace."""
    show = warnings.showwarning

    def show_or_empty(message: Warning | str, *where: Any, **more: Any) -> None:
        if "persistent compilation cache entry" not in str(message):
            return show(message, *where, **more)
        for entry in [*folder.glob("*-cache"), *folder.glob("*-atime")]:
            with suppress(OSError):
                entry.unlink()
        return None

    warnings.showwarning = show_or_empty


def _plain(value: Any) -> Any:
    """Make a value fit for JSON: NumPy values become Python's, and NaN and infinity become None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
