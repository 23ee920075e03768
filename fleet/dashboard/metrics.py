"""The fleet's figures for Prometheus."""

from collections.abc import Iterator, Sequence

from pydantic_core import from_json
from sqlalchemy import Connection

from sightcheck.fleet.alerts.recipient import Recipient
from sightcheck.fleet.dashboard.overview import Filter, device_rows
from sightcheck.fleet.health import OUT_OF_DATE
from sightcheck.runtime.messages.figures import ACCURACY, title_of
from sightcheck.runtime.net.prometheus_text import Reading, interval_readings

ALWAYS = {
    "last_contact": ("device_last_contact_timestamp_seconds", "When a collector last heard from the device."),
    "max_silence": ("device_max_silence_seconds", "How long the device may stay silent."),
    "outbox_dropped": ("device_dropped_reports_total", "Reports that the device had no room to keep."),
    "muted": ("device_muted", "1 while the device's alerts are muted."),
}
WHILE_CURRENT = ALWAYS | {
    "baseline": ("device_accuracy_baseline_ratio", "Accuracy measured at export."),
    "floor": ("device_accuracy_floor_ratio", "Lowest acceptable accuracy."),
    "trouble_since": ("device_trouble_since_timestamp_seconds", "When the device's trouble began."),
    "alarm": ("device_accuracy_alarm", "1 while the accuracy alarm is raised."),
}


def fleet_readings(
    connection: Connection, hearing: bool, recipients: Sequence[Recipient], now: float
) -> Iterator[Reading]:
    yield Reading("collector_hearing", "1 while this collector hears the MQTT broker.", hearing)
    for recipient in recipients:
        waiting, meaning = recipient.progress(connection).waiting, "Alerts that a recipient has yet to take."
        yield Reading("collector_waiting_alerts", meaning, waiting, {"webhook": recipient.name})
    for row in connection.execute(device_rows(now).where(*Filter().conditions(now))).mappings():
        identity = {"device": row["device"], "site": row["site"] or "", "model": row["model"]}
        is_current = row["state"] not in OUT_OF_DATE
        state = identity | {"state": row["state"], "cause": (is_current and row["cause"]) or ""}
        yield Reading("device_state", "1 for the device's state, with the cause of its trouble or shift.", 1, state)
        if is_current and row["trouble"]:
            trouble = identity | {"kind": row["trouble"], "cause": row["trouble_cause"] or ""}
            yield Reading("device_trouble", "1 for the worst thing that needs a person.", 1, trouble)
        if row["unused_gpu"]:
            meaning = "1 for the reason why a GPU that was found is not used."
            yield Reading("device_unused_gpu", meaning, 1, identity | {"reason": row["unused_gpu"]})
        if row["refused"]:
            meaning = "1 for the check that the device's new bundle has failed."
            yield Reading("device_bundle_refused", meaning, 1, identity | {"check": row["refused"]})
        for column, (name, meaning) in (WHILE_CURRENT if is_current else ALWAYS).items():
            yield Reading(name, meaning, row[column], identity)
        figures = {ACCURACY: (row["estimate"], row["low"], row["high"])} | from_json(row["figures"] or "{}")
        for figure, interval in figures.items() if is_current else ():
            yield from interval_readings(f"device_{figure}", title_of(figure), interval, identity)
