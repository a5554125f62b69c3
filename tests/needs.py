"""What a test does when the machine lacks something."""

import os

import pytest


def lacking(reason):
    """On a developer's machine that is a skip. CI must have everything."""
    pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
