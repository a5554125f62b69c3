"""Thousands of tests begin with a new workspace, whose tables are quicker to copy than to make.

Only an empty file in the tests' own process is filled so, from one that the real migrations made.
Upgrades, and every process that a test starts, migrate as usual.
"""

import sqlite3
from contextlib import ExitStack, closing

import pytest

from steelyard.store.db.connection import DEFAULT, TEAM, Sqlite, scripts_of
from steelyard.store.db.database import Location
from steelyard.store.db.folder import DATABASE


@pytest.fixture(autouse=True, scope="session")
def _copy_blank_workspaces(tmp_path_factory):
    root, blanks, migrate = tmp_path_factory.mktemp("blank"), {}, Sqlite.migrate

    def copy_or_migrate(db):
        # A test that poses as an older version has other scripts.
        if blank := blanks.get(scripts_of(db.location.project)):
            with db.lock("format", wait=True):
                if not (db.location.home / DATABASE).stat().st_size:
                    return blank.backup(db._connection)
        return migrate(db)

    with ExitStack() as held:
        for project in (DEFAULT, TEAM):
            (location := Location(root, None, project)).connect().close()
            address = f"{(location.home / DATABASE).as_uri()}?immutable=1"
            blank = sqlite3.connect(address, uri=True, check_same_thread=False)
            blanks[scripts_of(project)] = held.enter_context(closing(blank))
        held.enter_context(pytest.MonkeyPatch.context()).setattr(Sqlite, "migrate", copy_or_migrate)
        yield
