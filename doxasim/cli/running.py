"""What every command does around its job: progress, notices, `--json` and one-line errors."""

import functools
import json
import math
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any, NamedTuple

import click

from doxasim.errors import InputError


class Answer(NamedTuple):
    text: str
    fields: dict[str, Any]
    result: Any = None
    """The stored result, whose notices go into the JSON too."""


def job(function: Callable[..., Answer]) -> Callable[..., None]:
    """Call `function` with `doxasim.api` and the command's options, and print its answer."""

    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
    @functools.wraps(function)
    def run(as_json: bool, **options: Any) -> None:
        _keep_compilations()
        from doxasim import api

        _show_notices()
        try:
            # Libraries print to stdout, which is for the answer alone.
            with api.show_progress(), redirect_stdout(sys.stderr):
                answer = function(api, **options)
        except (InputError, OSError) as error:
            raise click.ClickException(" ".join(str(error).split())) from error
        except MemoryError as error:
            raise click.ClickException("The machine ran out of memory. Ask for less at a time.") from error
        if not as_json:
            click.echo(answer.text + (f"\nWrote {options['output']}" if options.get("output") else ""))
            return
        stored = {} if answer.result is None else answer.result.attrs
        notices = {key: json.loads(stored.get(key, "[]")) for key in ("notices", "notice_codes")}
        click.echo(json.dumps(_plain(answer.fields | notices), allow_nan=False))

    return run


def _keep_compilations() -> None:
    """JAX reads these when it is imported. The library leaves its settings alone; a command owns its process."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "doxasim"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK) and "jax" not in sys.modules:
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2 * 10**8))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")


def _show_notices() -> None:
    import logging

    class Notices(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            click.echo(f"Notice: {record.getMessage()}", err=True)

    logging.getLogger("doxasim").handlers = [Notices()]


def _plain(value: Any) -> Any:
    """NumPy values as Python's, and NaN, which JSON lacks, as null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
