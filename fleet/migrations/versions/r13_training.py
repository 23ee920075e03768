"""Labelling for training gets a queue and labels of its own. The frames that it had taken wait for audits again."""

from alembic import op
from sqlalchemy import JSON, Column, Double, Integer

revision = "13"
down_revision = "12"


def upgrade() -> None:
    op.add_column("samples", Column("training_wanted", Integer, server_default="0"))
    op.add_column("samples", Column("training_answered", Double))
    op.add_column("samples", Column("training_labels", JSON))
    op.create_index("samples_by_training", "samples", ["training_answered"])
    op.execute(
        """UPDATE samples SET training_wanted = wanted, training_answered = answered, training_labels = labels,
        wanted = CASE WHEN id IN (SELECT sample FROM images) THEN 0 END,
        answered = NULL, labels = NULL, evidence = NULL, gold = FALSE, pending = TRUE
        WHERE job = 'training'"""
    )
    op.drop_column("samples", "job")
    # Some have had a blind answer as gold tasks.
    op.execute(
        """UPDATE samples SET answered = training_answered WHERE answered IS NULL AND id IN
        (SELECT sample FROM tasks JOIN labellers ON labellers.id = labeller WHERE job = 'audit' AND answered > 0)"""
    )
