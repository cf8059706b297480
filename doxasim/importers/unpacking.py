"""Users' files as bytes and as text. Any of them may be packed by gzip."""

import gzip
import json
import zlib
from pathlib import Path

from doxasim.errors import InputError, require_memory

MOST_UNPACKED = 10**9
_BYTES_IN_MEMORY_PER_BYTE = 20
_CHUNK = 2**22


def plain_name(path: Path) -> Path:
    """Return the file's name without .gz, and with its suffix in lower case."""
    name = Path(path.stem if path.suffix.lower() == ".gz" else path.name)
    return Path(name.stem + name.suffix.lower())


def content(path: Path) -> bytes:
    """Read a file's bytes, unpacked, or refuse it if it would not fit in memory."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.suffix.lower() != ".gz":
        require_memory(f"Reading {path}", path.stat().st_size * _BYTES_IN_MEMORY_PER_BYTE)
        return path.read_bytes()
    try:
        with gzip.open(path) as file:
            # The size that the file states may be wrong, so it is counted before anything is kept.
            size = 0
            while chunk := file.read(_CHUNK):
                size += len(chunk)
                require_size(path, size)
            require_memory(f"Reading {path}", size * _BYTES_IN_MEMORY_PER_BYTE)
            file.seek(0)
            return file.read()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}.") from error


def require_size(path: Path, unpacked: int) -> None:
    """Refuse a packed file that holds more bytes than the limit."""
    if unpacked > MOST_UNPACKED:
        raise InputError(f"{path} unpacks to over {MOST_UNPACKED / 1e9:g} GB, the limit. Give it as a plain CSV file.")


def text(path: Path) -> str:
    """Read a file as UTF-8 or UTF-16 text, with the line ends of any system as \\n."""
    try:
        raw = content(path)
        return raw.decode(json.detect_encoding(raw)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 or UTF-16 text. Save it as 'CSV UTF-8', or as .xlsx.") from error
