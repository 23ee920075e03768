"""Times the collector's pages over a large simulated fleet.

    python scripts/benchmark_dashboard.py sqlite:///benchmark.sqlite

An empty database is filled first, which takes about 5 GB. Later runs reuse it.
"""

import argparse
import random
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from datetime import datetime, timezone
from urllib.request import urlopen

from playwright.sync_api import Page, sync_playwright
from sqlalchemy import Engine, func, select, text

from sightcheck.fleet.arrivals import Arrival
from sightcheck.fleet.dashboard.app import collector_app
from sightcheck.fleet.database import open_database
from sightcheck.fleet.schema import devices, reports
from sightcheck.fleet.store import store
from sightcheck.runtime.messages.protocol import topic
from sightcheck.runtime.messages.report import DeviceReport
from sightcheck.runtime.net.http_server import serve_app

VETERAN, MONTH_MINUTES = "simulated-00000", 31 * 24 * 60
BOOT = "benchmark".ljust(32, "0")
RUNS = 9

# Each minute's reports lie together, as they do when they arrive, so one device's are far apart.
FILL_REPORTS = """
WITH RECURSIVE minutes(ago) AS (SELECT CAST(:first AS INTEGER) UNION ALL SELECT ago - 1 FROM minutes WHERE ago > :last)
INSERT INTO reports (device, boot, sequence, time, current, model, estimate, low, high, alarm, status, cause, received,
                     by_uptime, body)
SELECT device, boot, sequence - ago, time - 60 * ago, current, model, estimate, low, high, alarm, status, cause,
       time - 60 * ago, FALSE, body
FROM minutes CROSS JOIN devices WHERE device <= :up_to
"""
FILL_HOURS = """
INSERT INTO hours (device, hour, model, reports, alarms, shifted, frames, denominator, numerator, below, above,
                   unreadable, dropped, cause)
SELECT device, CAST(time AS BIGINT) / 3600 * 3600, model, COUNT(*), SUM(CAST(alarm AS INTEGER)), COUNT(cause),
       1800 * COUNT(*), 1800 * COUNT(*), 1800 * SUM(estimate), 1800 * SUM(estimate - low),
       1800 * SUM(high - estimate), 0, 0, MAX(cause)
FROM reports GROUP BY 1, 2, 3
"""


def newest_report(index: int, now: float) -> Arrival:
    draw = random.Random(index)
    troubled = draw.random() < 0.05
    estimate = draw.uniform(0.4, 0.8) if troubled else draw.uniform(0.88, 0.94)
    interval = {"estimate": estimate, "low": estimate - 0.06, "high": estimate + 0.05}
    fields = {
        "device": f"simulated-{index:05}",
        "site": f"site-{index % 200:03}",
        "boot": BOOT,
        "sequence": MONTH_MINUTES,
        "time": datetime.fromtimestamp(now, timezone.utc),
        "uptime": 60 * MONTH_MINUTES,
        "model": f"signs-{index % 3}",
        "backend": "cpu",
        "frames": 300,
        "effective_frames": 120,
        "trouble": {"kind": "accuracy", "cause": "low", "since": now} if troubled else None,
        "accuracy": interval | {"baseline": 0.92, "floor": 0.85, "alarm": troubled},
        "shift": {
            "status": "shifted" if troubled else "stable",
            "cause": "dark" if troubled else None,
            "frechet_distance": 1,
        },
        "precision": {f"class {number}": draw.random() for number in range(10)},
        "broken": {},
        "since_last": {"frames": 1800, "expected_right": 1800 * estimate, "unreadable": 0, "dropped": 0},
    }
    report = DeviceReport.model_validate(fields)
    return Arrival(topic(report.device, "report"), report.model_dump_json().encode(), now)


def fill(engine: Engine, device_count: int, each: int) -> None:
    now = time.time()
    store(engine, [newest_report(index, now) for index in range(device_count)])
    with engine.begin() as connection:
        connection.execute(text(FILL_REPORTS), {"first": MONTH_MINUTES - 1, "last": each, "up_to": VETERAN})
        connection.execute(text(FILL_REPORTS), {"first": each - 1, "last": 1, "up_to": "z"})
        connection.execute(text("DELETE FROM hours"))
        connection.execute(text(FILL_HOURS))
        if engine.name == "postgresql":
            connection.execute(text("ANALYZE"))  # autovacuum would have


def milliseconds(action: Callable[[], object], clock: Callable[[], float]) -> float:
    start = clock()
    action()
    return 1000 * (clock() - start)


def measure(name: str, url: str, page: Page | None) -> None:
    def fetch() -> None:
        with urlopen(url) as response:
            response.read()

    def load(page: Page) -> float:
        page.goto(url)
        return float(page.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart"))

    walls = [milliseconds(fetch, time.perf_counter) for _ in range(RUNS)]
    cpu = statistics.median(milliseconds(fetch, time.process_time) for _ in range(RUNS))
    loaded = f"{statistics.median(load(page) for _ in range(RUNS)):.0f}" if page else ""
    print(f"{name:<24}{walls[0]:>8.0f}{statistics.median(walls):>8.0f}{cpu:>8.0f}{loaded:>10}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("db", help="a SQLAlchemy URL")
    parser.add_argument("--devices", type=int, default=10_000)
    parser.add_argument("--reports-each", type=int, default=500)
    arguments = parser.parse_args()
    with open_database(arguments.db) as engine:
        with engine.connect() as connection:
            boots = set(connection.scalars(select(devices.c.boot).distinct()))
        if boots - {BOOT}:
            sys.exit("This database holds real devices: give an empty one.")
        if not boots:
            fill(engine, arguments.devices, arguments.reports_each)
        with engine.begin() as connection:
            total = connection.scalar(select(func.count()).select_from(reports))
            end = int(connection.scalar(select(func.max(reports.c.time)).where(reports.c.device == VETERAN)) or 0) + 1
            count = connection.execute(devices.update().values(time=time.time(), last_contact=time.time())).rowcount
        print(f"{engine.name}: {count:,} devices, {total:,} reports. Milliseconds, as medians of {RUNS} but the first.")
        print(f"{'':<24}{'first':>8}{'answer':>8}{'CPU':>8}{'Chromium':>10}")
        app = collector_app(engine, hearing=lambda: True, alive=lambda: True, recipients=[])
        with serve_app(app, "127.0.0.1", 0, None) as port, sync_playwright() as playwright:
            quiet = ["--disable-background-networking", "--disable-component-update"]
            page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
            root, device = f"http://127.0.0.1:{port}", f"device?id={VETERAN}&end={end}"
            measure("fleet page", f"{root}/", page)
            measure("its last page", f"{root}/?page={count}", page)
            measure("a device's month", f"{root}/{device}&span={60 * MONTH_MINUTES}", page)
            measure("a device's day", f"{root}/{device}", page)
            measure("1,000 devices, API", f"{root}/api/devices?limit=1000", None)
            measure("1,000 reports, API", f"{root}/api/devices/{VETERAN}/reports?limit=1000", None)
            measure("/metrics", f"{root}/metrics", None)


if __name__ == "__main__":
    main()
