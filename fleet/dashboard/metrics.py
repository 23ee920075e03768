"""The fleet's figures for Prometheus."""

from collections.abc import Sequence

from sqlalchemy import Connection

from sightcheck.fleet.alerts.webhook import Webhook
from sightcheck.fleet.dashboard.overview import device_rows
from sightcheck.fleet.health import OUT_OF_DATE
from sightcheck.runtime.net.prometheus_text import Reading, exposition

ALWAYS = {
    "last_contact": ("last_contact_timestamp_seconds", "When a collector last heard from the device."),
    "max_silence": ("max_silence_seconds", "How long the device may stay silent."),
    "outbox_dropped": ("dropped_reports_total", "Reports that the device had no room to keep."),
    "muted": ("muted", "1 while the device's alerts are muted."),
}
WHILE_CURRENT = {
    "estimate": ("accuracy_estimate_ratio", "Estimated accuracy."),
    "low": ("accuracy_low_ratio", "Low end of the accuracy's 90% interval."),
    "high": ("accuracy_high_ratio", "High end of the accuracy's 90% interval."),
    "baseline": ("accuracy_baseline_ratio", "Accuracy measured at export."),
    "alarm": ("accuracy_alarm", "1 while the accuracy alarm is raised."),
    "miou": ("miou_estimate_ratio", "Estimated mean IoU."),
    "miou_low": ("miou_low_ratio", "Low end of the mean IoU's 90% interval."),
    "miou_high": ("miou_high_ratio", "High end of the mean IoU's 90% interval."),
}


def render(connection: Connection, hearing: bool, webhooks: Sequence[Webhook], now: float) -> str:
    readings = [Reading("collector_hearing", "1 while this collector hears the MQTT broker.", hearing)]
    for webhook in webhooks:
        waiting, meaning = webhook.progress(connection).waiting, "Alerts that a webhook has yet to take."
        readings.append(Reading("collector_waiting_alerts", meaning, waiting, {"webhook": webhook.name}))
    for row in connection.execute(device_rows(now)).mappings():
        identity = {"device": row["device"], "site": row["site"] or "", "model": row["model"]}
        is_current = row["state"] not in OUT_OF_DATE
        state = identity | {"state": row["state"], "cause": (is_current and row["cause"]) or ""}
        readings.append(Reading("device_state", "1 for the device's state, with the cause of its shift.", 1, state))
        if row["refused"]:
            meaning = "1 for the check that the device's new bundle has failed."
            readings.append(Reading("device_bundle_refused", meaning, 1, identity | {"check": row["refused"]}))
        for column, (name, meaning) in (ALWAYS | WHILE_CURRENT if is_current else ALWAYS).items():
            readings.append(Reading(f"device_{name}", meaning, row[column], identity))
    return exposition(readings)
