"""Opening the fleet's database, SQLite or PostgreSQL, with its schema up to date."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Engine, create_engine, event, inspect, make_url
from sqlalchemy.engine.interfaces import DBAPIConnection
from sqlalchemy.exc import ArgumentError, DBAPIError

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.state_folder import default_state_folder

MIGRATION_LOCK = 0x51647C4E
URL_HELP = "give --db sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME, with the password percent-encoded"


@contextmanager
def open_database(url: str | None = None, create: bool = True) -> Iterator[Engine]:
    """Takes a SQLAlchemy URL. Without one, the database is a file in the state folder."""
    engine = _engine(_parse(url))
    try:
        _migrate(engine, create)
        yield engine
    finally:
        engine.dispose()


def database_name(engine: Engine) -> str:
    """The URL without its password, which may also stand in the query."""
    return str(engine.url.set(query={}))


def first_line(error: DBAPIError) -> str:
    return str(error.orig).partition("\n")[0]


def _parse(text: str | None) -> URL:
    if text is None:
        (folder := default_state_folder()).mkdir(parents=True, exist_ok=True)
        return URL.create("sqlite", database=str(folder / "fleet.sqlite"))
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise SightcheckError(f"The database URL is malformed: {URL_HELP}.") from None
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    # A bare @ splits the password, and half of it would pass for the host.
    if url.get_backend_name() in ("postgresql", "postgres") and "@" not in (url.host or ""):
        return url.set(drivername="postgresql+psycopg")
    raise SightcheckError(f"The database URL names no SQLite file or PostgreSQL server: {URL_HELP}.")


def _engine(url: URL) -> Engine:
    if url.drivername == "sqlite":
        engine = create_engine(url, connect_args={"timeout": 30})
        event.listen(engine, "connect", _make_durable)
        return engine
    # Without these, a server that vanishes holds a connection for a quarter of an hour or more.
    patience = {"connect_timeout": "10", "keepalives_idle": "30", "tcp_user_timeout": "60000"}
    try:
        engine = create_engine(url.set(query=patience | dict(url.query)), pool_pre_ping=True)
    except ImportError:
        raise SightcheckError("PostgreSQL needs its driver: install sightcheck[postgres].") from None
    event.listen(engine, "connect", _stop_compiling)
    return engine


def _stop_compiling(connection: DBAPIConnection, _record: object) -> None:
    """PostgreSQL compiles a device's state anew for each query, which takes twenty times as long as running it."""
    connection.cursor().execute("SET jit = off")
    connection.commit()


def _make_durable(connection: sqlite3.Connection, _record: object) -> None:
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-65536")


def _migrate(engine: Engine, create: bool) -> None:
    absent = SightcheckError(f"No collector has used {database_name(engine)}: give --db the collector's database.")
    if not create and engine.name == "sqlite" and not Path(str(engine.url.database)).exists():
        raise absent
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    # Collectors that start together take turns, and one that is killed leaves no half-made schema.
    lock = "BEGIN IMMEDIATE" if engine.name == "sqlite" else f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"
    try:
        with engine.begin() as connection:
            connection.exec_driver_sql(lock)
            if not (create or inspect(connection).has_table("sightcheck_version")):
                raise absent
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except DBAPIError as error:
        raise SightcheckError(f"Cannot use {database_name(engine)} ({first_line(error)}): check --db.") from None
    except CommandError:
        raise SightcheckError(f"A newer sightcheck wrote {database_name(engine)}: upgrade this one.") from None
