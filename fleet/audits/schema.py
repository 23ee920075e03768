"""The audits' tables."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Table, Text, true

from sightcheck.fleet.schema import SERIAL, metadata
from sightcheck.runtime.messages.contrast import Contrast

class_lists = Table(
    "class_lists",
    metadata,
    Column("key", Text, primary_key=True),  # a hash of the names
    Column("names", JSON, nullable=False),
)

samples = Table(
    "samples",
    metadata,
    Column("id", SERIAL, primary_key=True),
    Column("key", Text, nullable=False, unique=True),  # BOOT/SEQUENCE/DEVICE
    Column("device", Text, nullable=False),
    Column("site", Text),
    Column("model", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("received", Double, nullable=False),
    Column("chance", Double, nullable=False),
    Column("usual_share", Double, nullable=False, server_default="1"),
    Column("probability", Double, nullable=False),
    Column("frames", Double, nullable=False),
    Column("label_free", Double, nullable=False),
    Column("has_estimate", Boolean, nullable=False, server_default=true()),
    Column("class_list", Text, nullable=False),
    Column("question", Text, nullable=False),
    Column("points", JSON, nullable=False),
    Column("predictions", JSON, nullable=False),
    Column("boxes", JSON),
    *(Column(name, Double, nullable=False) for name in ("missed", "mean_right", "mean_found", "mean_missed")),
    # Four times the day of arrival, plus 1 for a hard frame, plus 2 if no new frame was left at some time that day.
    # The frames that a batch was drawn from get a number of their own in place of the day.
    Column("stratum", Integer, nullable=False),
    Column("lot", Double, nullable=False),  # random: frames are handed out in this order
    Column("wanted", Integer),  # while it needs another blind answer, how many it has
    Column("answered", Double),
    Column("pending", Boolean, nullable=False),  # it has an answer that no review has seen
    Column("gold", Boolean, nullable=False),  # a trusted labeller has settled it blind
    Column("labels", JSON),  # the boxes that are settled, or for each point the class; null for what is not
    # Only from blind answers: for each point, that the model is right; for boxes, the counts of `BoxAudits.seen`.
    Column("evidence", JSON(none_as_null=True)),
    # As `wanted`, `answered` and `labels`, from those who saw pre-labels.
    Column("training_wanted", Integer, server_default="0"),
    Column("training_answered", Double),
    Column("training_labels", JSON),
    Index("samples_by_time", "time"),
    Index("samples_by_device", "device", "time"),
    Index("samples_by_site", "site", "time"),
    Index("samples_by_answer", "answered"),
    Index("samples_by_training", "training_answered"),
    Index("samples_pending", "pending"),
    Index("samples_wanted", "wanted", "lot"),
    Index("samples_gold", "gold"),
)
"""The frames that devices drew. They outlive their images."""
PREFIXES = {"audit": "", "training": "training_"}
"""For each job, that of its columns of `samples`."""

USUAL_CHANCE = samples.c.chance * samples.c.usual_share
"""Of being drawn whatever a candidate said. Only a frame with some speaks for the running model's frames."""

contrasts = Table(
    "contrasts",
    metadata,
    Column("sample", SERIAL, primary_key=True, autoincrement=False),
    Column("candidate", Text, nullable=False),
    *(Column(name, Double, nullable=False) for name in Contrast._fields),  # its share of its slot's sums
    Column("disputed", Double, nullable=False),  # its own `differing`
    Column("answer", JSON),  # the candidate's, if it disputes the model's
)
"""For each sample of a slot in which a candidate ran."""

images = Table(
    "images",
    metadata,
    Column("sample", SERIAL, primary_key=True, autoincrement=False),
    Column("received", Double, nullable=False),
    Column("width", Integer, nullable=False),
    Column("height", Integer, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Index("images_by_age", "received"),
)

labellers = Table(
    "labellers",
    metadata,
    Column("id", SERIAL, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("token", Text, unique=True),  # its hash, or null once revoked
    Column("job", Text, nullable=False),
    Column("trusted", Boolean, nullable=False),
    Column("overrule", Text),
    Column("tasks", Integer, nullable=False),
    Column("seconds", Double),  # the median for a task
    Column("skill", Double),
    Column("grade", Text),
    Column("flag", Text),
)

tasks = Table(
    "tasks",
    metadata,
    Column("id", Text, primary_key=True),  # random, so that it tells a labeller nothing
    Column("sample", BigInteger, nullable=False),
    Column("labeller", BigInteger, nullable=False),
    Column("gold", Boolean, nullable=False),
    Column("prelabels", JSON),
    Column("given", Double, nullable=False),
    Column("answered", Double),
    Column("labels", JSON),
    Column("actions", JSON),
    Index("tasks_once", "sample", "labeller", unique=True),
    Index("tasks_by_labeller", "labeller", "answered"),
)
"""One frame in one labeller's hands."""

batches = Table(
    "batches",
    metadata,
    Column("key", Text, primary_key=True),  # in the name of each of its pictures
    Column("written", Double, nullable=False),
    Column("blind", Boolean, nullable=False),
    Column("by_lot", Boolean, nullable=False),  # blind, and in the order of the draw
    Column("frames", JSON, nullable=False),  # in order, each one's sample, width and height
)
"""The frames that `audit frames` wrote together."""

spare_answers = Table(
    "spare_answers",
    metadata,
    Column("sample", BigInteger, primary_key=True),
    Column("labeller", BigInteger, primary_key=True),
    Column("blind", Boolean, primary_key=True),
    Column("labels", JSON, nullable=False),
)
"""Answers from a tool to frames that the draw has not reached. A blind one becomes a task once it does."""

disagreements = Table(
    "disagreements",
    metadata,
    Column("kind", Text, primary_key=True),  # device, site or model
    Column("name", Text, primary_key=True),
    Column("figures", Text, nullable=False),
)
"""Where an alert has said that the audits contradict the label-free estimate, until one says that they agree."""
