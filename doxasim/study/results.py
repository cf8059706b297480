"""How every public function ends."""

import logging

from doxasim.records import files
from doxasim.records.files import PathLike, StoredT


def deliver(result: StoredT, output: PathLike | None) -> StoredT:
    """Log the result's notices, and write it if there is somewhere to."""
    for notice in files.get(result, "notices"):
        logging.getLogger("doxasim").warning(notice)
    if output is not None:
        files.save(result, output)
    return result
