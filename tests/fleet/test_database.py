import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from processes import free_port

import sightcheck.fleet.alerts.schema
import sightcheck.fleet.audits.schema
import sightcheck.fleet.pictures.schema  # noqa: F401 (each adds its tables)
from sightcheck.fleet.database import open_database
from sightcheck.fleet.schema import metadata
from sightcheck.runtime.common.errors import SightcheckError


def test_the_migrations_make_the_schema(engine):
    with engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "sightcheck_version"})
        assert compare_metadata(context, metadata) == []


def test_postgresql_compiles_no_query_even_after_a_rollback(postgres_server):
    with open_database(postgres_server.new_database()) as engine:
        engine.dispose()
        with engine.connect() as connection:
            connection.exec_driver_sql("SELECT 1")
            connection.rollback()
            assert connection.exec_driver_sql("SHOW jit").scalar() == "off"


def test_a_newer_schema_is_refused(engine, database_url):
    with engine.begin() as connection:
        connection.exec_driver_sql("UPDATE sightcheck_version SET version_num = 'future'")
    with pytest.raises(SightcheckError, match="newer sightcheck"), open_database(database_url):
        pass


@pytest.mark.parametrize(
    "url",
    [
        "fleet.db",
        "sqlite://",
        "sqlite:///{folder}/absent/fleet.db",
        "sqlite:///{folder}/notes.txt",
        "mysql://me:hunter2@127.0.0.1/fleet",
        "postgresql://me:hunter2@127.0.0.1:{port}/fleet",
        "postgresql://me:a@hunter2@127.0.0.1:{port}/fleet",
        "postgresql://me@127.0.0.1:{port}/fleet?password=hunter2",
    ],
)
def test_a_bad_url_gets_one_line_without_the_password(url, tmp_path):
    (tmp_path / "notes.txt").write_text("not a database")
    with pytest.raises(SightcheckError) as error, open_database(url.format(folder=tmp_path, port=free_port())):
        pass
    assert "--db" in str(error.value)
    assert "hunter2" not in str(error.value)
    assert "\n" not in str(error.value)
    assert (tmp_path / "notes.txt").read_text() == "not a database"
