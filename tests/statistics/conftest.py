import gzip
import json

import pytest


@pytest.fixture(scope="session")
def rows(data):
    """Reads a JSON Lines file of the public data."""

    def read(name):
        with (gzip.open if name.endswith(".gz") else open)(data / name, "rb") as lines:
            return [json.loads(line) for line in lines]

    return read
