"""Progress of long work, on stderr. Silent unless the caller enters `shown()`."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

Advance = Callable[[float], None]
T = TypeVar("T")

_display: ContextVar["_Display | None"] = ContextVar("display", default=None)
_SECONDS_BETWEEN_LOG_LINES = 10
_ITEMS_AT_ONCE = 1000


class _Display(Progress):
    """Progress bars, with the tasks that a log file has already been told of."""

    def __init__(self, console: Console) -> None:
        columns = BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("{task.fields[note]}")
        name, in_a_file = TextColumn("{task.description}", markup=False), not console.is_terminal
        super().__init__(name, *columns, console=console, transient=True, redirect_stdout=False, disable=in_a_file)
        self.announced: set[str] = set()


@contextmanager
def shown() -> Iterator[None]:
    """Show the progress of everything that runs inside a `with` block, on stderr.

    A terminal gets progress bars. Anything else, such as a log file, gets a line at most every ten seconds for each
    task.

    Example:
        >>> with api.show_progress():
        ...     run = api.simulate("llama3.1", agents=100_000, homophily=0.75)
    """
    display = _Display(Console(stderr=True))
    with _shown_on(display), display:
        yield


def hidden() -> AbstractContextManager[None]:
    """Show no progress inside this block. It is for one of many small jobs, whose caller shows them all as one task."""
    return _shown_on(None)


@contextmanager
def _shown_on(display: _Display | None) -> Iterator[None]:
    """Send the progress of everything inside the block to this display, or nowhere if it is None."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def note(text: str) -> None:
    """Show a short text, such as a rate of tokens, beside the progress bar of the newest task."""
    display = _display.get()
    if display is not None and display.task_ids:
        display.update(display.task_ids[-1], note=text)


@contextmanager
def task(description: str, total: float) -> Iterator[Advance]:
    """Yield a function to call with each amount of work done. A log file gets lines in place of a bar."""
    display = _display.get()
    if display is None:
        yield lambda _: None
        return
    bar = display.add_task(description, total=total, note="")
    done = 0.0
    last_line = time.monotonic()

    def advance(amount: float) -> None:
        nonlocal done, last_line
        done += amount
        display.advance(bar, amount)
        if display.disable and time.monotonic() - last_line > _SECONDS_BETWEEN_LOG_LINES:
            last_line = time.monotonic()
            state = next(state for state in display.tasks if state.id == bar)
            left = f"{state.time_remaining:,.0f} s left" if state.time_remaining else ""
            figures = filter(None, [f"{done / max(total, 1):.0%}", left, state.fields["note"]])
            display.console.out(f"{description}: {', '.join(figures)}", highlight=False)

    if display.disable and description not in display.announced:
        display.announced.add(description)
        display.console.out(description, highlight=False)
    try:
        yield advance
    finally:
        display.remove_task(bar)


def each(description: str, items: Sequence[T]) -> Iterator[T]:
    """Yield each of many small items, and show the progress if there are over a thousand."""
    if len(items) <= _ITEMS_AT_ONCE:
        yield from items
        return
    with task(description, len(items)) as advance:
        for start in range(0, len(items), _ITEMS_AT_ONCE):
            yield from (some := items[start : start + _ITEMS_AT_ONCE])
            advance(len(some))
