"""The history of the schema, which Alembic applies whenever a database is opened."""
