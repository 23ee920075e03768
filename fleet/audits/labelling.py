"""What a labeller's token opens: the labelling page, and that labeller's own tasks."""

import math
import time
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi import Path as InPath
from fastapi.responses import FileResponse, JSONResponse
from pydantic import BaseModel, Field
from sqlalchemy import Connection, Engine, select

from sightcheck.fleet.audits.assignment import lock_labeller, next_task, take_answer
from sightcheck.fleet.audits.labellers import find_labeller
from sightcheck.fleet.audits.questions import ASKING, MOST_DRAWN
from sightcheck.fleet.audits.schema import class_lists, images, samples, tasks
from sightcheck.runtime.common.clock import DAY
from sightcheck.runtime.messages.audit_sample import image_format
from sightcheck.runtime.messages.protocol import Share
from sightcheck.runtime.net.http_auth import LABELLING, presented_token
from sightcheck.runtime.net.http_server import Body, read_json

STATIC = Path(__file__).parents[1] / "static"
PAGE_FILES = r"^(label(-classes|-boxes|-drafts)?\.js|label\.(html|css)|dashboard\.css|icon\.svg)$"
CHANGE_SECONDS = DAY
"""How long an answer may be changed."""
SHOWN = ("id", "classes", "question", "points", "prelabels")
PRIVATE = {"Cache-Control": "no-store"}
TaskId = Annotated[str, InPath(pattern="^[0-9a-f]{32}$")]
ClassIndex = Annotated[int, Field(ge=0, lt=2**31, strict=True)]
DrawnBox = tuple[Share, Share, Share, Share, ClassIndex, Literal[0, 1]]
"""Left, top, right and bottom as shares of the image, the class, and 1 for a region to ignore, such as a crowd."""


class Action(BaseModel):
    action: Literal[
        "label", "accept", "relabel", "skip", "back", "add", "delete", "drag", "enlarge", "shrink", "ignore"
    ]
    point: Annotated[int, Field(ge=0, le=MOST_DRAWN)]
    """The number of the point or the box."""
    label: ClassIndex | None = None
    seconds: Annotated[float, Field(ge=0, le=1e9)]
    """Since the image was shown."""


class Answer(BaseModel):
    labels: list[ClassIndex | DrawnBox | None]
    """The boxes, a class for each point, or one for the image. None where the labeller cannot tell."""
    actions: list[Action] = []
    replaces: bool = False
    """It corrects an answer that the labeller has gone back to."""


def labelling_routes(engine: Engine) -> APIRouter:
    router = APIRouter(prefix=LABELLING.rstrip("/"))

    def logged_in(request: Request) -> Any:
        with engine.connect() as connection:
            labeller = find_labeller(connection, presented_token(request.headers))
        if not labeller or labeller.overrule == "barred":
            raise HTTPException(401, "This link is not valid: ask your operator for a new one.")
        return labeller

    Labeller = Annotated[Any, Depends(logged_in)]

    @router.get("/")
    def page() -> Any:
        return FileResponse(STATIC / "label.html")

    @router.get("/{name}")
    def file(name: Annotated[str, InPath(pattern=PAGE_FILES)]) -> Any:
        return FileResponse(STATIC / name)

    @router.post("/tasks")
    def give(labeller: Labeller) -> Response:
        """Holds nothing that tells a gold task from another, nor, for audits, anything that the model said."""
        shown = None
        with engine.begin() as connection:
            if key := next_task(connection, labeller, time.time()):
                task = _own_task(connection, labeller, key)
                shown = {name: getattr(task, name) for name in SHOWN}
        return JSONResponse({"labeller": labeller.name, "job": labeller.job, "task": shown}, headers=PRIVATE)

    @router.get("/tasks/{key}/previous")
    def previous(key: Annotated[str, InPath(pattern="^([0-9a-f]{32}|next)$")], labeller: Labeller) -> Response:
        """The task that they answered before this one, or else last, with that answer."""
        theirs = select(tasks.c.id).where(tasks.c.labeller == labeller.id, tasks.c.sample == images.c.sample)
        with engine.connect() as connection:
            end = connection.scalar(select(tasks.c.answered).filter_by(id=key, labeller=labeller.id)) or math.inf
            earlier = theirs.where(tasks.c.answered > time.time() - CHANGE_SECONDS, tasks.c.answered < end)
            if not (found := connection.scalar(earlier.order_by(tasks.c.answered.desc()).limit(1))):
                raise HTTPException(404, "You have no earlier answer from the last 24 hours.")
            task = _own_task(connection, labeller, found)
        return JSONResponse({name: getattr(task, name) for name in (*SHOWN, "labels")}, headers=PRIVATE)

    @router.get("/tasks/{key}/image")
    def image(key: TaskId, labeller: Labeller) -> Response:
        with engine.connect() as connection:
            sample = _own_task(connection, labeller, key).sample
            if not (data := connection.scalar(select(images.c.data).where(images.c.sample == sample))):
                raise HTTPException(404, "That frame's image has been deleted.")
        return Response(data, media_type=f"image/{image_format(data)}", headers=PRIVATE)

    @router.put("/tasks/{key}", status_code=204)
    def answer(key: TaskId, labeller: Labeller, body: Body) -> None:
        given = read_json(body, Answer.model_validate_json, '{"labels": [3]}')
        with engine.begin() as connection:
            lock_labeller(connection, labeller.id)
            task = _own_task(connection, labeller, key)
            if problem := ASKING[task.question].problem(task, given.labels, len(task.classes)):
                raise HTTPException(422, problem)
            fields = given.model_dump(mode="json")
            if task.answered is None or given.replaces:
                take_answer(connection, task, fields["labels"], fields["actions"], time.time())
            elif fields["labels"] != task.labels:
                raise HTTPException(
                    409, "You had answered that frame in another tab. Go back to see the answer that stands."
                )

    return router


def _own_task(connection: Connection, labeller: Any, key: str) -> Any:
    query = select(tasks, *samples.c["question", "points", "predictions"], class_lists.c.names.label("classes"))
    query = query.where(samples.c.id == tasks.c.sample, class_lists.c.key == samples.c.class_list)
    is_open = tasks.c.answered.is_(None) | (tasks.c.answered > time.time() - CHANGE_SECONDS)
    if task := connection.execute(query.where(tasks.c.id == key, tasks.c.labeller == labeller.id, is_open)).first():
        return task
    raise HTTPException(404, "That is no task of yours, or its answer is over 24 hours old.")
