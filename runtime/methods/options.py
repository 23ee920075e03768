"""The options that select methods for live use."""

from pathlib import Path
from typing import Annotated

from sightcheck.runtime.common.options import Help, Options
from sightcheck.runtime.messages.choices import DEFAULT, LIVE_ESTIMATORS


class LiveMethodOptions(Options):
    heading = "Optional methods"

    estimator: Annotated[str, Help(f"Report the figure of {', '.join(LIVE_ESTIMATORS)}.", "NAME")] = DEFAULT
    vote: Annotated[bool, Help("Accept only frames on which all three models agree.")] = False
    review: Annotated[Path | None, Help("Save the frames for review here.", "DIR")] = None
    review_limit: Annotated[int, Help("The most frames that the review folder keeps.")] = 1000
