"""The fleet's commands: `collect` and `audit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sightcheck import api
from sightcheck.commands.options import Config, takes_options
from sightcheck.commands.parsing import Command
from sightcheck.commands.signals import stop_on_signal
from sightcheck.fleet.options import AnswerOptions, CollectOptions, FrameOptions, LabelOptions


@takes_options(CollectOptions)
def collect(config: Config = None, **options: Any) -> None:
    """Store a fleet's reports, serve its dashboard and send its alerts."""
    with stop_on_signal() as stop:
        api.collect(stop=stop, systemd=True, **options)


def merge(
    labels: Annotated[Path, typer.Argument(help="task,worker,label rows, or task,worker,x,y,width,height.")],
    out: Annotated[Path, typer.Option(help="Write the consensus here.", metavar="FILE")],
    config: Config = None,
) -> None:
    """Merge a crowd's labels or boxes, and grade its workers."""
    standings = api.audit_merge(labels, out)
    names = [standing.worker if standing.worker.isprintable() else ascii(standing.worker) for standing in standings]
    width = min(40, max(map(len, ["worker", *names])))
    print(f"{'worker':{width}}   tasks  skill  grade  flag")
    for name, (_, tasks, skill, grade, flag) in zip(names, standings, strict=True):
        print(f"{name:{width}} {tasks:7}   {skill:.2f}  {grade or '-':5}  {flag or ''}".rstrip())


@takes_options(LabelOptions)
def labels(
    out: Annotated[Path, typer.Option(help="A new folder, for export --data and evaluate.", metavar="DIR")],
    config: Config = None,
    **options: Any,
) -> None:
    """Write the frames that people have labelled as a folder of labelled images."""
    written, labelled = api.audit_labels(out, **options)
    print(f"Wrote {written:,} of {labelled:,} labelled frames to {out}.")
    if written < labelled:
        print(
            "Hard frames are drawn more often, and that surplus would lower any accuracy measured here. --all keeps it."
        )


@takes_options(FrameOptions)
def frames(
    out: Annotated[Path, typer.Option(help="A new folder, for the labelling tool.", metavar="DIR")],
    config: Config = None,
    **options: Any,
) -> None:
    """Write waiting frames for Label Studio, CVAT or another labelling tool."""
    print(f"Wrote {api.audit_frames(out, **options):,} frames to {out}.")
    print("Label them in the order of their names, and give the tool's export to `sightcheck audit answers`.")


@takes_options(AnswerOptions)
def answers(
    file: Annotated[Path, typer.Argument(help="The tool's export: a file, a folder or a zip archive.")],
    config: Config = None,
    **options: Any,
) -> None:
    """Take a labelling tool's answers into the corrected estimate."""
    counted, held, prelabelled = api.audit_answers(file, **options)
    print(f"{counted:,} frames count as audits.")
    if held:
        print(
            f"{held:,} were answered out of turn, which could bias the estimate. They count once the draw reaches them."
        )
    if prelabelled:
        print(f"{prelabelled:,} had pre-labels, and serve only `sightcheck audit labels --for-training`.")


audit = typer.Typer(help="Work with people's labels.", no_args_is_help=True)
for command in frames, answers, labels, merge:
    audit.command(cls=Command, context_settings={"auto_envvar_prefix": "SIGHTCHECK"})(command)
