"""Tests that start jobs of their own, with the wheel that is installed beside this Python.

`ROCSHMEM_TEST_PLATFORMS` and `ROCSHMEM_TEST_STANDIN` are as for the C suite.
"""

import pytest
from jobs import PLATFORMS, Jobs


@pytest.fixture(params=PLATFORMS)
def jobs(request, tmp_path):
    """Repeats a test for each platform."""
    return Jobs(request.param, tmp_path)


@pytest.fixture
def host_jobs(tmp_path):
    return Jobs("host", tmp_path)
