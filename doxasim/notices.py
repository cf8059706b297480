"""Notices: what a user should know about a result, though it is no error."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

UNDERSTOOD = "understood"
"""The code of an account of what was read. It travels with the notices, but warns of nothing and is stored apart."""


class Notice(NamedTuple):
    code: str
    """A fixed name for the kind of notice, such as "extrapolation". Programs read this."""
    text: str
    """A sentence for people, whose wording may change."""


def log(notices: Iterable[Notice]) -> None:
    """Send notices to the logger "doxasim"."""
    for notice in notices:
        logging.getLogger("doxasim").log(logging.INFO if notice.code == UNDERSTOOD else logging.WARNING, notice.text)
