"""Tests that need more than Python skip without it, except in CI, where nothing skips."""

import os

import pytest


def need(available, reason):
    if available:
        return
    if os.environ.get("CI"):
        pytest.fail(f"Nothing skips in CI: {reason}", pytrace=False)
    pytest.skip(reason)
