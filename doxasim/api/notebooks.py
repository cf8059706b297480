"""A summary of each result, for Jupyter.

Results stay plain xarray objects, so the summary comes from a formatter. Any other Dataset, and a selection from a
result, is shown as xarray shows it.
"""

import sys
from weakref import WeakValueDictionary

from doxasim.records.files import Stored, StoredT

_RESULTS: WeakValueDictionary[int, Stored] = WeakValueDictionary()


def summarised(result: StoredT) -> StoredT:
    """Return the result, and have a running Jupyter kernel show it by its summary."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None:
        _RESULTS[id(result)] = result
        shell.display_formatter.formatters["text/html"].for_type(type(result), _html)
    return result


def _html(shown: Stored) -> str:
    """Return the HTML summary of a doxasim result, or xarray's own HTML for any other object."""
    if _RESULTS.get(id(shown)) is not shown:
        return shown._repr_html_()
    from doxasim.report import page

    return page.summary(shown)
