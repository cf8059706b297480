"""The command line as a process of its own, which may set up Python for a quick start and end."""

import gc
import os
import sys

from doxasim.cli import main


def run() -> None:
    """Run the command that the process was started with."""
    # The libraries make a million lasting objects, which the collector would go through again and again.
    gc.set_threshold(100_000, 50, 100)
    # After each product of matrices, OpenBLAS's idle threads would keep the other cores busy for a tenth of a second.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    if sys.argv[1:2] != ["sweep"] and sys.version_info < (3, 12):
        # Wherever Dask is installed, xarray spends up to a second importing it for its first file. The xarrays of later
        # Pythons take any entry of this name for a Dask that is in use.
        sys.modules.update(dict.fromkeys(["dask", "distributed"]))  # type: ignore[arg-type]
    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
