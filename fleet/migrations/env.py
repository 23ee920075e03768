"""Alembic runs this file, inside the transaction that `open_database` has begun."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="sightcheck_version")
context.run_migrations()
