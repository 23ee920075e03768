"""Takes `audit frames` through Label Studio's own converter and through Datumaro, and back through `audit answers`.

    uv run --with label-studio-sdk --with datumaro python scripts/prove_tools.py WORK

Each batch has pre-labels, which the tool's library must read and write again. They must come back as they left.
"""

import argparse
import json
import logging
import os
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from sqlalchemy import select

from sightcheck import api
from sightcheck.fleet.arrivals import Arrival
from sightcheck.fleet.audits.questions import ASKING
from sightcheck.fleet.audits.schema import samples, spare_answers
from sightcheck.fleet.audits.tools.formats import FORMATS
from sightcheck.fleet.database import open_database
from sightcheck.fleet.store import store
from sightcheck.runtime.messages.audit_sample import Sample
from sightcheck.runtime.messages.protocol import topic

CLASSES = ["zebra", "no", "Café & <bar>", "007", "traffic light"]
"""Not in the alphabet's order, by which some tools number them."""
FRAMES, WIDTH, HEIGHT = 12, 640, 360
DATUMARO = {"cvat": "cvat", "coco": "coco_instances", "yolo": "yolo"}


def model_answer(question: str, rng: np.random.Generator) -> dict[str, Any]:
    if question == "boxes":
        corners = np.sort(rng.random((rng.integers(4), 2, 2)), 1).reshape(-1, 4).round(4).tolist()
        return {"predictions": [], "boxes": [(*box, int(rng.integers(len(CLASSES))), 0.9, 0.9) for box in corners]}
    points = rng.random((10 * (question == "points"), 2)).tolist()
    return {"points": points, "predictions": rng.integers(len(CLASSES), size=len(points) or 1).tolist()}


def drawn(question: str, number: int, rng: np.random.Generator) -> Arrival:
    image = cv2.imencode(".jpg", np.zeros((HEIGHT, WIDTH, 3), np.uint8))[1].tobytes()
    fields = {"boot": "b", "sequence": number, "device": "Tür 1", "site": None, "model": "v1", "time": time.time()}
    fields |= {"chance": 0.1, "probability": 0.9, "frames": 10, "label_free": 0.9, "classes": CLASSES, "points": []}
    fields |= {"question": question, "width": WIDTH, "height": HEIGHT, "image": image}
    sample = Sample.model_validate(fields | model_answer(question, rng))
    return Arrival(topic(sample.device, "sample"), sample.model_dump_json().encode(), time.time())


def through_label_studio(batch: Path, out: Path, question: str) -> Iterator[Path]:
    from label_studio_sdk.converter import Converter
    from label_studio_sdk.label_interface import LabelInterface

    config, tasks = (batch / "config.xml").read_text("utf-8"), json.loads((batch / "tasks.json").read_text("utf-8"))
    (interface := LabelInterface(config)).validate()
    for number, task in enumerate(tasks, 1):
        if not all(map(interface.validate_prediction, predictions := task.get("predictions", []))):
            sys.exit(f"Label Studio refuses the pre-labels of task {number}.")
        accepted = {"id": number, "completed_by": 1, "result": predictions[0]["result"] if predictions else []}
        task |= {"id": number, "annotations": [accepted | {"was_cancelled": False, "lead_time": 1.0}]}
    (export := out / "JSON.json").write_text(json.dumps(tasks))
    yield export
    for name in "JSON_MIN", "CSV", "TSV", *(("COCO", "YOLO") if question == "boxes" else ()):
        Converter(config, str(out)).convert(str(export), str(out / name), name, is_dir=False)
        yield out / name


def through_datumaro(batch: Path, out: Path, question: str, tool: str) -> Iterator[Path]:
    from datumaro import Dataset

    for name in "cvat", *(("coco_instances", "yolo", "yolo_ultralytics") if question == "boxes" else ()):
        dataset = Dataset.import_from(str(batch), DATUMARO[tool])
        # A team may split its frames, and YOLO needs both parts.
        dataset.transform("random_split", splits=[("train", 0.5), ("val", 0.5)], seed=0)
        dataset.export(str(out / name), name, save_media=name == "yolo_ultralytics")
        yield Path(shutil.make_archive(str(out / name), "zip", out / name))


def largest_change(db: str, export: Path, tool: str) -> float:
    """In pixels. Infinite if a frame, a class or a box differs."""
    with open_database(db) as engine:
        with engine.begin() as connection:
            connection.execute(spare_answers.delete())
        api.audit_answers(export, db=db, finished=True)
        with engine.begin() as connection:
            back = {
                row.sample: row.labels for row in connection.execute(spare_answers.delete().returning(spare_answers))
            }
            sent = {row.id: ASKING[row.question].predicted(row) for row in connection.execute(select(samples))}
    if tool == "yolo":  # Datumaro passes over an empty file of labels
        sent = {key: labels for key, labels in sent.items() if labels}
    if {key: len(labels) for key, labels in sent.items()} != {key: len(labels) for key, labels in back.items()}:
        return np.inf
    order = sorted if any(isinstance(label, list) for labels in sent.values() for label in labels) else list
    before, after = (np.array([label for key in sent for label in order(each[key])]) for each in (sent, back))
    change = np.abs(before - after)
    return float(change.max() * WIDTH if change.max() < 1 else np.inf)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a new folder")
    (work := parser.parse_args().work.absolute()).mkdir()
    os.environ["LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT"] = str(batch := work / "batch")
    logging.disable()  # the converters warn of every empty frame
    rng, changes = np.random.default_rng(0), []
    for question in ASKING:
        with open_database(db := f"sqlite:///{work}/{question}.sqlite") as engine:
            store(engine, [drawn(question, number, rng) for number in range(1, FRAMES + 1)])
        for tool in (name for name, each in FORMATS.items() if question in each.questions):
            api.audit_frames(batch, db=db, format=tool, prelabels=True)
            (out := work / f"{question}-{tool}").mkdir()
            is_datumaro = tool in DATUMARO
            exports = (
                through_datumaro(batch, out, question, tool)
                if is_datumaro
                else through_label_studio(batch, out, question)
            )
            for export in exports:
                changes.append(largest_change(db, export, tool))
                print(f"{question:7} {tool:13} {export.stem:17} {changes[-1]:.2f} px")
            shutil.rmtree(batch)
    print(f"{len(changes)} round trips. The largest change is {max(changes):.2f} px.")
    sys.exit(max(changes) > 1)


if __name__ == "__main__":
    main()
