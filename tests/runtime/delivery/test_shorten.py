import json
import random

import pytest
from broker import mosquitto, subscriber
from reports import device_report

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.delivery.options import ReportOptions
from sightcheck.runtime.delivery.route import deliver, shorten

MINUTE_BYTES, MESSAGE_BYTES = 550, 250
"""What the link adds to a minute with its report, by scripts/measure_data_use.py, and to one more report."""
RARE = {"rate": 0.0123, "usual": 0.0234, "recall": {"estimate": 0.8123, "low": 0.7123, "high": 0.9123}, "alarm": False}
CAMERA = {"boot": "9f2c" * 8, "site": "north", "source": "rtsp://192.168.100.100:554/Streaming/Channels/101"}


def table(classes, name):
    draw = random.Random(0)
    return {f"{name} {index}": draw.random() for index in range(classes)}


@pytest.mark.parametrize(
    "tables",
    [
        {"precision": table(43, "Ende des Überholverbots für Lkw")},
        {"precision": table(1000, "great white shark, white shark, man-eater")},
        {"precision": table(140, "wall"), "iou": table(150, "wall")},
        {"precision": table(30, "part"), "rare": dict.fromkeys(["dent", "scratch", "crack"], RARE)},
    ],
)
def test_a_day_of_any_models_reports_is_under_3_mb_and_they_are_printed_as_they_are_sent(tables):
    printed = []
    with (
        mosquitto() as port,
        subscriber(port, "sightcheck/+/report") as receive,
        deliver(ReportOptions(mqtt=f"mqtt://127.0.0.1:{port}", id="gate-3"), printed.append) as delivery,
    ):
        delivery.turn(device_report(**CAMERA, **tables))
        sent = receive().payload
    assert 1440 * (len(sent) + MINUTE_BYTES) + 200 * (len(sent) + MESSAGE_BYTES) < 3e6
    assert [report.model_dump_json().encode() for report in printed] == [sent]
    assert json.loads(sent)["classes_left_out"] > 0


def test_as_many_of_the_weakest_classes_stay_as_fit_and_nothing_else_changes():
    whole = device_report(precision=table(100, "é"), iou=table(150, "é"))
    weakest = sorted(whole.iou, key=whole.iou.get)
    for size in range(0, 6000, 97):
        short = shorten(whole, size)
        kept, length = weakest[: 150 - short.classes_left_out], len(short.model_dump_json().encode())
        assert short.iou == {name: whole.iou[name] for name in kept}
        assert short.precision == {name: whole.precision[name] for name in kept if name in whole.precision}
        assert (length <= size or not kept) and (length > size - 40 or short == whole)
        assert short.model_copy(update={"iou": whole.iou, "precision": whole.precision, "classes_left_out": 0}) == whole


def test_ten_classes_fit_and_only_a_broker_limits_them(tmp_path):
    usual, large = (device_report(**CAMERA, precision=table(classes, "ankle boot")) for classes in (10, 1000))
    assert shorten(usual, ReportOptions.report_bytes) == usual
    printed = []
    with deliver(ReportOptions(id="gate-3", state=tmp_path), printed.append) as delivery:
        delivery.turn(large)
    assert printed == [large]


@pytest.mark.parametrize("size", [-1, 65_537])
def test_a_size_that_a_collector_would_set_aside_is_refused(size):
    with pytest.raises(SightcheckError, match="--report-bytes"):
        ReportOptions(report_bytes=size)
