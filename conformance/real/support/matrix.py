"""Keeps a big matrix of checks short, unless `conformance/run --full` asks for all of it."""

import pytest


def only_in_full(*values: object) -> object:
    """One case for `parametrize`, marked `full`."""
    return pytest.param(*values, marks=pytest.mark.full)
