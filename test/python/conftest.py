"""Fixtures for the targets. A test that needs a GPU has the mark `gpu`, and is skipped where there is none."""

import functools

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


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and why_no_gpu():
        pytest.skip(why_no_gpu())


@pytest.fixture(params=["ref", "cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def target(request):
    return request.param
