"""Fixtures for the targets. A test that needs a GPU has the mark `gpu`, and is skipped where there is none."""

import functools
import os
import tempfile

import pytest

import ingot


@functools.cache
def why_no_gpu():
    try:
        ingot.resolve_target("gpu")
    except ingot.Error as reason:
        return str(reason)
    return None


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU")
    # The tests, and the programs that they start, neither read nor fill the user's kernel cache.
    cache = tempfile.TemporaryDirectory(prefix="ingot-cache-")
    config.add_cleanup(cache.cleanup)
    os.environ["INGOT_CACHE_DIR"] = cache.name


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and why_no_gpu():
        pytest.skip(why_no_gpu())


@pytest.fixture(params=["ref", "cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def target(request):
    return request.param
