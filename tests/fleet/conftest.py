import random
import sqlite3

import pytest
from postgres import postgres
from sqlalchemy import Engine, event

from sightcheck.fleet.database import open_database


@event.listens_for(Engine, "connect")
def draw_by_the_seed(connection, _):
    """The database chooses gold frames, and SQLite's own generator takes no seed."""
    if isinstance(connection, sqlite3.Connection):
        connection.create_function("random", 0, random.Random(0).random)


@pytest.fixture(scope="session")
def postgres_server():
    with postgres("--fsync=off") as server:  # or recovering from a crash flushes every test's database
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/fleet.sqlite"
    return request.getfixturevalue("postgres_server").new_database()


@pytest.fixture
def engine(database_url):
    with open_database(database_url) as engine:
        yield engine
