import math
import time

import pytest
from fleets import dashboard, report, trouble
from playwright.sync_api import expect

from sightcheck.fleet.dashboard.comparisons import compare_versions
from sightcheck.fleet.dashboard.overview import Filter
from sightcheck.fleet.dashboard.versions import list_versions
from sightcheck.fleet.database import open_database
from sightcheck.fleet.store import store

CHANGE = time.time() // 86_400 * 86_400 - 3 * 86_400


def scoring(device, when, model, estimate, **changes):
    accuracy = {"estimate": estimate, "low": estimate - 0.02, "high": estimate + 0.02, "alarm": False}
    sums = {"frames": 100, "expected_right": 100 * estimate}
    return report(device, "healthy", when, model=model, accuracy=accuracy, since_last=sums, **changes)


def run_hours(engine, device, model, hours, by_day, **changes):
    """Each night, which is the first half of a day, costs 30 points."""
    for hour in hours[:1], hours[1:]:
        store(
            engine, [scoring(device, CHANGE + 3600 * h, model, by_day - 0.3 * (h % 24 < 12), **changes) for h in hour]
        )


def compared(engine, hour, **chosen):
    compare_versions(engine, CHANGE + 3600 * hour)
    with engine.connect() as connection:
        return list_versions(connection, Filter(**chosen), {}).compared


def test_a_rollout_is_judged_on_the_same_cameras_and_hours_and_kept(engine):
    run_hours(engine, "easy", "old", range(-24, 24), 0.97, site="north")
    for device, site, gain in ("hard", "north", 0.15), ("other", None, -0.05):
        run_hours(engine, device, "old", range(-24, 0), 0.7, site=site)
        run_hours(engine, device, "new", range(6), 0.7 + gain, site=site)
    run_hours(engine, "hard", "new", range(6, 9), 0.4, site="north", trouble=trouble("view", "covered"))
    [first_night] = compared(engine, 9)
    reach = math.hypot(0.02, 0.02)
    assert first_night.difference == pytest.approx((0.05, 0.05 - reach, 0.05 + reach))
    assert (first_night.cameras, first_night.verdict, first_night.worse_sites) == (2, "not known yet", 0)
    [later] = compared(engine, 25)
    assert (later.verdict, later.worse_sites, later.sites) == ("better", 1, 2)

    run_hours(engine, "hard", "newest", range(40, 42), 0.9, site="north")
    newest, kept = compared(engine, 42, site="north")
    assert (newest.old_model, newest.difference, newest.verdict) == ("new", None, "not known yet")
    assert (kept.old_model, kept.difference.estimate) == ("old", pytest.approx(0.15))


def test_a_candidates_verdict_outlasts_its_adoption_camera_by_camera(engine):
    for device, gain in ("gate", 0.1), ("dock", 0.02):
        candidate = {"model": "new", "frames": 500, "answers": 500, "differing": 0.2}
        candidate |= {"estimate": gain, "low": gain - 0.03, "high": gain + 0.03}
        store(engine, [scoring(device, CHANGE, "old", 0.8, candidate=candidate)])
    for hour, device in enumerate(["gate", "dock", "dock"], 1):
        [paired] = [each for each in compared(engine, hour) if each.paired]
        assert (paired.cameras, paired.verdict, paired.difference) == (2, "better", pytest.approx((0.06, 0.03, 0.09)))
        store(engine, [scoring(device, CHANGE + 3600 * hour, "new", 0.85)])


def test_the_pages_count_every_state_blame_no_version_for_a_dead_camera_and_reach_all(tmp_path, page):
    with open_database(f"sqlite:///{tmp_path}/fleet.sqlite") as engine, dashboard(engine) as port:
        now = time.time()
        run_hours(engine, "gate", "old", range(-24, 0), 0.9)
        run_hours(engine, "gate", "weak", range(24), 0.8)
        store(engine, [scoring("dock", now, "weak", 0.85), scoring("belt", now, "good", 0.92)])
        store(engine, [report(state, state, now, model="good") for state in ("dead", "collapsed")])
        store(engine, [report("unplugged", "dead", now, model="idle")])
        store(engine, [scoring(f"cam-{number}", now, f"v{number:02}", 0.95) for number in range(50)])
        compare_versions(engine, now)
        page.set_viewport_size({"width": 390, "height": 800})
        page.goto(f"http://127.0.0.1:{port}/")
        expect(page.locator("#comparisons tbody tr")).to_contain_text(["weak old worse \N{MINUS SIGN}10.0"])
        assert page.locator("#models td a").all_inner_texts()[:2] == ["weak", "good"]
        expect(page.locator("#models tr", has_text="good")).to_contain_text("No frames: 1 Rate alarm: 1")
        assert page.eval_on_selector_all(".versions", "cards => cards.every(c => c.scrollWidth <= c.clientWidth)")
        page.click("text=All versions")
        page.wait_for_url("**/versions")  # the fleet page has a Next too
        page.click("text=Next")
        expect(page.locator("#models td a")).to_have_text(["v48", "v49", "idle"])
