import json
import re
import subprocess
import time
from pathlib import Path

import pytest
from fleets import AWKWARD_NAMES, dashboard, report
from http_client import ask
from programs import program

from sightcheck.fleet.alerts.webhook import Webhook
from sightcheck.fleet.dashboard.metrics import fleet_readings
from sightcheck.fleet.store import store
from sightcheck.runtime.net.prometheus_text import exposition

TESTS = Path(__file__).parents[1]
RULES, GRAFANA = (TESTS.parents[1] / "fleet/monitoring" / name for name in ["alerts.yml", "grafana.json"])


def promtool(*arguments, text=None):
    result = subprocess.run([program("promtool"), *arguments], input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture
def metrics(engine):
    now, miou = time.time(), {"estimate": 0.5, "low": 0.4, "high": 0.6}
    fields = {"miou": miou, "task": "detection", "detection": {"precision": miou, "recall": miou}, "refused": "probe"}
    store(engine, [report(name, "alarm", now, site=name, **fields) for name in ["gate", *AWKWARD_NAMES]])
    store(engine, [report("gone", "alarm", now - 1000), report("away", "alarm", now - 1000, max_silence=86_400)])
    webhook = Webhook("http://127.0.0.1/never-called", "Webhook 1")
    webhook.register(engine)
    with engine.connect() as connection:
        return exposition(fleet_readings(connection, True, [webhook], now))


def test_metrics_are_valid_and_hold_no_stale_estimate(metrics):
    promtool("check", "metrics", text=metrics)
    assert 'sightcheck_device_accuracy_low_ratio{device="gate",model="signs-7be1",site="gate"} 0.64\n' in metrics
    assert (
        'sightcheck_device_bundle_refused{check="probe",device="gate",model="signs-7be1",site="gate"} 1.0\n' in metrics
    )
    for device, state in ("gone", "silent"), ("away", "stale"):
        names = set(re.findall(rf'sightcheck_device_(\w+){{.*device="{device}"', metrics))
        assert names == {
            "state",
            "last_contact_timestamp_seconds",
            "max_silence_seconds",
            "dropped_reports_total",
            "muted",
        }
        assert f'{{cause="",device="{device}",model="signs-7be1",site="",state="{state}"}} 1' in metrics


def test_the_rules_and_grafana_use_metrics_that_exist(metrics):
    used = set(re.findall(r"sightcheck_\w+", RULES.read_text() + GRAFANA.read_text()))
    assert len(used) > 10
    assert used <= set(re.findall(r"^sightcheck_\w+", metrics, re.MULTILINE))


def test_the_rules_pass_their_unit_tests():
    promtool("check", "rules", "--lint-fatal", RULES)
    promtool("test", "rules", TESTS / "alerts/rules_test.yml")


def test_grafanas_queries_parse(tmp_path):
    queries = [target["expr"] for panel in json.loads(GRAFANA.read_text())["panels"] for target in panel["targets"]]
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.json").write_text(json.dumps({"groups": [{"name": "grafana", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.json")


def test_the_pages_show_a_refused_bundle_until_a_report_has_none(engine):
    with dashboard(engine) as port:
        for age, refused in (2, "files"), (0, None):
            store(engine, [report("gate", "healthy", time.time() - age, refused=refused)])
            for page in "/", "/device?id=gate":
                assert ("new bundle refused" in ask(port, page).text) == bool(refused)


def test_a_lost_view_and_an_unused_gpu_show_on_the_pages_and_in_the_metrics(engine):
    store(engine, [report("gate", "view", time.time(), unused_gpu="start")])
    with dashboard(engine) as port:
        fleet, device, metrics = (ask(port, path).text for path in ("/", "/device?id=gate", "/metrics"))
    assert "Mean of the 0 of 1 devices" in fleet
    assert all(
        text in device for text in ("accept its new view", "none while the view is lost", "Its backend could not start")
    )
    assert 'device_trouble{cause="turned",device="gate",kind="view",model="signs-7be1",site=""} 1' in metrics
    assert 'device_unused_gpu{device="gate",model="signs-7be1",reason="start",site=""} 1' in metrics
