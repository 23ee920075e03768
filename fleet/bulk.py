"""Handling thousands of rows at once. SQLAlchemy's and psycopg's work for each would cost more than all the rest."""

from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any

from pydantic_core import to_json
from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Insert,
    Select,
    Table,
    bindparam,
    column,
    func,
    literal,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite

Row = dict[str, Any]
DELETE_AT_ONCE = 200
"""Of images, so that reports do not wait for the database."""


def insert_rows(
    connection: Connection, table: Table, rows: Sequence[Row], merge: Callable[[Any], Row] | None = None
) -> None:
    """Insert rows in their order. Where the key exists, the row is skipped, or `merge` gives the columns' new values.

    `merge` takes the columns of the row that was offered, and returns SQL expressions without parameters.
    """
    if not rows:
        return
    names, on_sqlite = list(rows[0]), connection.dialect.name == "sqlite"
    statement: sqlite.Insert | postgresql.Insert
    if on_sqlite:
        statement = sqlite.insert(table).values({name: bindparam(name) for name in names})
    else:
        document = literal(to_json(rows).decode()).cast(postgresql.JSON)
        source = func.json_to_recordset(document).table_valued(*(column(name, table.c[name].type) for name in names))
        statement = postgresql.insert(table).from_select(names, select(source.render_derived(with_types=True)))
    if merge:
        statement = statement.on_conflict_do_update(index_elements=table.primary_key, set_=merge(statement.excluded))
    else:
        statement = statement.on_conflict_do_nothing()
    if on_sqlite:
        compiled = statement.compile(connection)
        connection.exec_driver_sql(str(compiled), list(map(itemgetter(*compiled.positiontup or ()), rows)))
    else:
        connection.execute(statement)


def insert_unless_known(connection: Connection, table: Table) -> Insert:
    """For rows that `insert_rows` cannot take, such as those with an image."""
    insert = sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert
    return insert(table).on_conflict_do_nothing()


def erase(connection: Connection, table: Table, which: ColumnElement[bool]) -> None:
    """Deletes rows that hold images."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA secure_delete=ON")  # or the pixels stay in the file's free pages
    connection.execute(table.delete().where(which))


def one_of(connection: Connection, key: Column[str], values: Iterable[str]) -> ColumnElement[bool]:
    """`key IN values` with a single parameter."""
    if connection.dialect.name == "sqlite":
        return key.in_(select(func.json_each(to_json(list(values)).decode()).table_valued("value")))
    return key == func.any(literal(list(values), postgresql.ARRAY(key.type)))


def distinct_values(connection: Connection, query: Select[Any]) -> dict[str, list[str]]:
    """For each of the query's columns, its different texts in order, as a page's filters offer them."""
    rows, names = connection.execute(query.distinct()).mappings().all(), query.selected_columns.keys()
    return {name: sorted({row[name] for row in rows if row[name]}, key=str.casefold) for name in names}
