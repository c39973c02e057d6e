"""Limits that a busy machine cannot reach, since no result may depend on the clock."""

import math
import time

import pytest

# For a wait that ends as soon as the test passes. It only keeps a failing test from hanging.
HANG_SECONDS = 900
# `validate` lengthens runs only while its budget lasts.
UNLIMITED = math.inf


def until(condition):
    deadline = time.monotonic() + HANG_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            pytest.fail("waited in vain")
        time.sleep(0.05)
