"""Which projects a workspace has, and which tables, as the schema's own scripts give them."""

import sqlite3
from contextlib import closing
from functools import cache

from msgspec import Struct

from steelyard.store.db import folder
from steelyard.store.db.connection import DEFAULT, TEAM, P, Place, scripts_of


class Table(Struct, frozen=True):
    name: str
    columns: list[str]
    counter: str | None
    """The column that the database numbers."""
    primary_key: list[str]


def tables(project: str, format: int | None = None) -> dict[str, Table]:
    """In the order in which they are made, so each follows those that it refers to."""
    return _tables(scripts_of(project)[:format])


@cache
def _tables(migrations: tuple[str, ...]) -> dict[str, Table]:
    found = {}
    with closing(sqlite3.connect(":memory:")) as model:
        model.executescript("".join(migrations).format(key="COUNTER PRIMARY KEY", bytes="BLOB"))
        names = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'formats'"
        for (name,) in model.execute(f"{names} ORDER BY rowid").fetchall():
            types = dict(model.execute("SELECT name, type FROM pragma_table_info(?)", [name]))
            counter = next((column for column in types if types[column] == "COUNTER"), None)
            primary = model.execute("SELECT name FROM pragma_table_info(?) WHERE pk", [name])
            found[name] = Table(name, list(types), counter, [one for (one,) in primary])
    return found


def part(location: P, name: str) -> P:
    return location.team if name == TEAM else location.of_project(name)


def parts(location: Place) -> list[str]:
    """The team and the projects that have tables, whether or not the team lists them."""
    if location.url:
        # Not `connect`, which would make the tables.
        with location.of_project(DEFAULT).open() as db:
            sql = "SELECT nullif(schemaname, current_schema()) FROM pg_tables WHERE tablename = ?"
            schemas = {schema for (schema,) in db.query(sql, ["formats"])}
        prefix = (location.of_project("a").schema or "")[:-1]
        names = [one.removeprefix(prefix) for one in schemas if one and one.startswith(prefix)]
        fixed = [name for name in (TEAM, DEFAULT) if part(location, name).schema in schemas]
        return fixed + sorted(names)
    folder.finish_restoring(location.root)
    folders = sorted(one.name for one in location.root.glob("projects/[a-z0-9]*"))
    return [name for name in (TEAM, DEFAULT, *folders) if part(location, name).exists()]
