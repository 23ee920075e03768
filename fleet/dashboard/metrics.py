"""The fleet's figures for Prometheus."""

from collections.abc import Sequence

from sqlalchemy import Connection

from sightcheck.fleet.alerts.webhook import Webhook
from sightcheck.fleet.dashboard.overview import device_rows
from sightcheck.fleet.health import OUT_OF_DATE
from sightcheck.runtime.prometheus import family, labelled, labels, single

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
    every, current, states, refusals = {}, {}, {}, {}
    for row in connection.execute(device_rows(now)).mappings():
        identity = {"device": row["device"], "site": row["site"] or "", "model": row["model"]}
        every[key := labels(identity)] = row
        if row["refused"]:
            refusals[labels(identity | {"check": row["refused"]})] = 1
        if is_current := row["state"] not in OUT_OF_DATE:
            current[key] = row
        states[labels(identity | {"state": row["state"], "cause": (is_current and row["cause"]) or ""})] = 1
    waiting = {webhook.name: webhook.progress(connection).waiting for webhook in webhooks}
    families = [
        single("collector_hearing", "1 while this collector hears the MQTT broker.", hearing),
        labelled("collector_waiting_alerts", "Alerts that a webhook has yet to take.", "webhook", waiting),
        family("device_state", "1 for the device's state, with the cause of its shift.", states),
        family("device_bundle_refused", "1 for the check that the device's new bundle has failed.", refusals),
    ]
    for columns, rows in (ALWAYS, every), (WHILE_CURRENT, current):
        for column, (name, meaning) in columns.items():
            families.append(family(f"device_{name}", meaning, {key: row[column] for key, row in rows.items()}))
    return "".join(families)
