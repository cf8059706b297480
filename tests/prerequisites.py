import os

import pytest


def absent(reason):
    """A test that needs a model, a server or a browser may skip on a laptop, but not in CI."""
    (pytest.fail if os.environ.get("DOXASIM_NO_SKIPS") else pytest.skip)(reason)
