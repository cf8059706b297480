"""The last step of the public functions: telling the user of notices, and saving the result."""

from doxasim import notices
from doxasim.records import files
from doxasim.records.files import PathLike, StoredT


def deliver(result: StoredT, output: PathLike | None) -> StoredT:
    """Log the result's notices, and write it to `output` if that is given."""
    notices.log(files.notices_of(result))
    if output is not None:
        files.save(result, output)
    return result
