from concurrent.futures import ThreadPoolExecutor

import pytest
from fleets import dashboard, report, trouble
from http_client import ask
from sqlalchemy import select

from sightcheck.fleet.alerts.mutes import Mute, add_mute
from sightcheck.fleet.alerts.schema import alerts
from sightcheck.fleet.alerts.watch import check_fleet
from sightcheck.fleet.health import GAP_SECONDS, state_at
from sightcheck.fleet.schema import devices
from sightcheck.fleet.store import store

pytestmark = pytest.mark.slow


class Fleet:
    """Devices and a collector on a simulated clock. Those in `states` report at each step."""

    def __init__(self, engine):
        self.engine, self.now, self.states, self.fields, self._seen = engine, 1_800_000_000.0, {}, {}, 0

    def run(self, seconds, hearing=True):
        """Returns the new alerts."""
        for _ in range(int(seconds / GAP_SECONDS)):
            self.now += GAP_SECONDS
            if hearing:
                reports = [
                    report(name, state, self.now, **self.fields.get(name, {})) for name, state in self.states.items()
                ]
                store(self.engine, reports)
            check_fleet(self.engine, self.now, hearing, wait=60)
        with self.engine.connect() as connection:
            every = connection.execute(select(alerts).order_by("id")).all()
        new, self._seen = every[self._seen :], len(every)
        by_group = {(alert.kind, alert.site, alert.cause): alert.devices for alert in new}
        assert len(by_group) == len(new), "a group was announced twice"
        return by_group

    def shown(self):
        with self.engine.connect() as connection:
            return connection.scalars(select(state_at(self.now)).order_by(devices.c.device)).all()


@pytest.fixture
def fleet(engine):
    return Fleet(engine)


def test_fog_that_rolls_over_500_cameras_is_one_alert_and_so_is_its_end(fleet):
    names = [f"camera-{number:03}" for number in range(500)]
    fleet.fields = {name: {"site": "north"} for name in names} | {"gate": {"site": "south"}}
    for start in range(0, 500, 125):
        fleet.states |= dict.fromkeys(names[start : start + 125], "alarm")
        assert fleet.run(30) == {}
    fleet.states["gate"] = "alarm"
    assert fleet.run(120) == {("alarm", "north", "blurred"): names, ("alarm", "south", "blurred"): ["gate"]}
    fleet.states |= dict.fromkeys(names, "healthy")
    assert fleet.run(90) == {("recovered", "north", "blurred"): names}


def test_a_group_that_keeps_growing_is_sent_all_the_same(fleet):
    for number in range(10):
        fleet.states[f"{number:02}"] = "alarm"
        assert fleet.run(30) == {}
    fleet.states["10"] = "alarm"
    assert fleet.run(30) == {("alarm", None, "blurred"): sorted(fleet.states)}


def test_a_flicker_a_restart_and_another_cause_are_no_news(fleet):
    fleet.states = {"steady": "alarm"}
    assert fleet.run(90) == {("alarm", None, "blurred"): ["steady"]}
    fleet.states = {"steady": "warming", "flicker": "alarm"}
    assert fleet.run(30) == {}
    fleet.states["flicker"] = "healthy"
    assert fleet.run(90) == {}
    fleet.states["steady"], fleet.fields["steady"] = "alarm", {"shift": {"cause": "dark"}}
    assert fleet.run(90) == {}


def test_an_alarm_whose_cause_keeps_changing_is_announced_once(fleet):
    fleet.states, announced = {"gate": "alarm"}, []
    for cause in ["dark", "noisy"] * 3:
        fleet.fields["gate"] = {"shift": {"cause": cause}}
        announced += fleet.run(30).values()
    assert announced == [["gate"]]


def test_each_device_may_stay_silent_as_long_as_it_declared(fleet):
    fleet.states = {"gate": "healthy", "truck": "healthy", "unplugged": "blind"}
    fleet.fields = {"gate": {"max_silence": 100}, "truck": {"max_silence": 86_400}}
    fleet.run(15)
    del fleet.states["gate"], fleet.states["truck"]
    assert fleet.run(450) == {("silent", None, None): ["gate"], ("blind", None, None): ["unplugged"]}
    fleet.states["gate"] = "healthy"
    assert fleet.run(90) == {("recovered", None, "silent"): ["gate"]}


def test_a_camera_that_reports_trouble_and_sleeps_before_the_wait_is_over_is_announced(fleet):
    fleet.states = {"trail": "alarm", "truck": "healthy"}
    fleet.fields = {name: {"report_every": 2, "max_silence": 86_400} for name in fleet.states}
    fleet.run(15)
    fleet.states = {}
    assert fleet.run(300) == {("alarm", None, "blurred"): ["trail"]}
    assert fleet.shown() == ["stale", "stale"]


def test_a_sound_camera_does_not_hide_a_broken_one_of_the_same_name(fleet):
    def run(steps, **boots):
        told = {}
        for _ in range(steps):
            for place, (boot, state) in enumerate(boots.items()):
                timing = {"report_every": 15, "max_silence": 45}
                store(fleet.engine, [report("pi", state, fleet.now + place, boot=boot, site="", **timing)])
            told |= fleet.run(15)
        return told, "name used twice" in ask(port, "/").text

    with dashboard(fleet.engine) as port:
        assert run(2, first="healthy") == run(2, restarted="healthy") == ({}, False)
        assert run(7, broken="alarm", sound="healthy") == ({("alarm", None, "blurred"): ["pi"]}, True)
        assert run(8, sound="healthy") == ({("recovered", None, "blurred"): ["pi"]}, False)


def test_a_dead_camera_pages_with_its_cause_even_during_an_alarm(fleet):
    fleet.states = {"gate": "alarm"}
    assert fleet.run(90) == {("alarm", None, "blurred"): ["gate"]}
    fleet.states["gate"] = "dead"
    assert fleet.run(90) == {("blind", None, "stalled"): ["gate"]}
    fleet.states["gate"] = "healthy"
    assert fleet.run(90) == {("recovered", None, "stalled"): ["gate"]}


def test_alarms_in_a_backlog_page_nobody(fleet):
    for step in range(8):
        old = fleet.now - 1000 + step
        store(fleet.engine, [report(name, "alarm", old, received=fleet.now, report_every=600) for name in ["a", "b"]])
        fleet.states = {"b": "healthy"}
        assert fleet.run(15) == {}


@pytest.mark.parametrize("outage", ["broker", "collector"])
def test_after_an_outage_only_a_device_that_stays_away_is_silent(fleet, outage):
    fleet.states = dict.fromkeys(["quick", "slow", "gone"], "healthy")
    fleet.run(15)
    if outage == "broker":
        assert fleet.run(450, hearing=False) == {("outage", None, None): []}
    else:
        fleet.now += 450
    fleet.states = {"quick": "healthy"}
    assert fleet.run(240) == ({("outage over", None, None): []} if outage == "broker" else {})
    fleet.states["slow"] = "healthy"
    assert fleet.run(150) == {("silent", None, None): ["gone"]}


def test_after_a_restart_a_device_has_time_to_return_before_it_reads_silent(fleet):
    fleet.states = {"gone": "healthy", "running": "healthy"}
    fleet.run(30)
    del fleet.states["gone"]
    fleet.run(330)
    fleet.now, fleet.states = fleet.now + 3600, {}
    assert fleet.shown() == ["silent", "stale"]
    fleet.run(30)
    assert fleet.shown() == ["silent", "stale"]
    fleet.run(300)
    assert fleet.shown() == ["silent", "silent"]


def test_a_quick_restart_leaves_devices_as_they_were_until_they_could_have_reconnected(fleet):
    fleet.states = {"dock": "alarm", "gate": "healthy"}
    fleet.fields = {name: {"report_every": 2, "max_silence": 20} for name in fleet.states}
    fleet.run(30)
    fleet.now, fleet.states = fleet.now + 60, {}
    assert fleet.shown() == ["alarm", "healthy"]
    fleet.run(45)
    assert fleet.shown() == ["alarm", "healthy"]
    fleet.run(30)
    assert fleet.shown() == ["silent", "silent"]


def test_a_device_still_falls_silent_after_the_collectors_clock_is_set_back(fleet):
    fleet.states = {"gone": "healthy"}
    fleet.run(15)
    fleet.now, fleet.states = fleet.now - 86_400, {}
    assert fleet.run(420) == {("silent", None, None): ["gone"]}


def test_a_deaf_collector_beside_one_that_hears_is_no_outage(fleet):
    for _ in range(12):
        assert fleet.run(15) == {}
        check_fleet(fleet.engine, fleet.now, hearing=False, wait=60)


@pytest.mark.parametrize(("target", "muted"), [({"device": "a"}, "a"), ({"site": "north"}, "ab"), ({}, "abc")])
def test_trouble_that_outlasts_a_mute_is_announced_then(fleet, target, muted):
    fleet.states, fleet.fields = dict.fromkeys("abc", "alarm"), {name: {"site": "north"} for name in "ab"}
    with fleet.engine.begin() as connection:
        add_mute(connection, Mute(hours=100 / 3600, **target), fleet.now)
    before, after = (sorted(name for names in fleet.run(90).values() for name in names) for _ in range(2))
    assert (before, after) == (sorted(set("abc") - set(muted)), list(muted))


def test_collectors_that_look_at_once_store_one_alert(fleet):
    store(fleet.engine, [report(str(number), "alarm", fleet.now) for number in range(300)])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: check_fleet(fleet.engine, fleet.now, True, wait=0), range(8)))
    assert list(fleet.run(0)) == [("alarm", None, "blurred")]


def test_a_collapsed_rate_alerts_and_an_idle_line_does_not(fleet):
    fleet.states = {"line-1": "collapsed", "line-2": "idle"}
    assert fleet.run(120) == {("collapsed", None, "crack"): ["line-1"]}
    fleet.states["line-1"] = "healthy"
    assert fleet.run(120) == {("recovered", None, "crack"): ["line-1"]}


def estimating(estimate, floor=0.85, found=None, **fields):
    """The fields of a device that decides its own trouble."""
    interval = {"estimate": estimate, "low": estimate and estimate - 0.05, "high": estimate and estimate + 0.05}
    return {"accuracy": interval | {"floor": floor, "alarm": False}, "trouble": found, "view_id": 1} | fields


LOW, UNFAMILIAR = trouble("accuracy", "low"), trouble("accuracy", "unfamiliar")
TURNED = trouble("view", "turned")
FOGGY, LOWERED = estimating(0.4, found=LOW), ("floor lowered", "from 85.0% to 32.0%")
COLLAPSED = estimating(0.9, found=trouble("rate", "collapsed"), rare={"dent": {"alarm": True, "usual": 0.02}})
UNTRIGGERED = estimating(None, found=trouble("camera", "untriggered"), frames=0)
WARMING = {"shift": {"status": "warming"}}
STORIES = {
    "the fog lifts": (FOGGY, estimating(0.9), ("recovered", "low")),
    "a hard scene clears": (FOGGY, estimating(0.7), ("recovered", "low")),
    "a bundle from foggy labels": (FOGGY, estimating(0.42, 0.32, model="new"), LOWERED),
    "a lower --floor": (FOGGY, estimating(0.4, 0.32, boot="new"), LOWERED),
    "a lower floor that is missed too": (FOGGY, estimating(0.2, 0.32, model="new"), None),
    "a better model": (FOGGY, estimating(0.9, 0.8, model="new"), ("recovered", "low")),
    "a restart that warms": (FOGGY, estimating(0.9, boot="new", **WARMING), None),
    "a restart before its alarm": (FOGGY, estimating(0.55, boot="new"), None),
    "a lucky window after a restart": (estimating(0.82, found=LOW), estimating(0.86, boot="new"), None),
    "an empty scene": (FOGGY, estimating(None), None),
    "a bundle without labels": (
        estimating(None, None, UNFAMILIAR),
        estimating(None, None),
        ("recovered", "unfamiliar"),
    ),
    "a view turned back": (estimating(0.9, found=TURNED), estimating(0.9, model="new"), ("recovered", "turned")),
    "a view accepted": (estimating(0.9, found=TURNED), estimating(0.9, view_id=2), ("new view", "turned")),
    "a picture forgotten": (estimating(0.9, found=UNFAMILIAR), estimating(0.9, view_id=2), ("new view", "unfamiliar")),
    "a dead trigger forgotten": (UNTRIGGERED, estimating(None, boot="new", frames=0), None),
    "a trigger that fires again": (UNTRIGGERED, estimating(0.9, frames=1), ("recovered", "untriggered")),
    "a rate alarm forgotten": (COLLAPSED, estimating(0.9, model="new", rare={"dent": {"alarm": False}}), None),
    "defects found again": (
        COLLAPSED,
        estimating(0.9, rare={"dent": {"alarm": False, "rate": 0.015}}),
        ("recovered", "dent"),
    ),
}


def test_only_what_got_better_is_a_recovery(fleet):
    fleet.states = dict.fromkeys(STORIES, "healthy")
    fleet.fields = {name: before | {"site": name} for name, (before, _, _) in STORIES.items()}
    assert len(fleet.run(90)) == len(STORIES)
    fleet.fields = {name: after | {"site": name} for name, (_, after, _) in STORIES.items()}
    told = {site: (kind, cause) for kind, site, cause in fleet.run(180)}
    assert told == {name: end for name, (_, _, end) in STORIES.items() if end}


def test_an_alarm_that_silence_has_hidden_is_still_to_be_recovered_from(fleet):
    fleet.states, fleet.fields = {"gate": "healthy"}, {"gate": FOGGY}
    assert list(fleet.run(90)) == [("alarm", None, "low")]
    fleet.states = {}
    assert list(fleet.run(450)) == [("silent", None, None)]
    fleet.states, fleet.fields = {"gate": "healthy"}, {"gate": estimating(None, boot="new")}
    assert fleet.run(120) == {}
    fleet.fields = {"gate": estimating(0.42, 0.32, boot="new")}
    assert list(fleet.run(90)) == [("floor lowered", None, LOWERED[1])]
    fleet.fields = {"gate": estimating(0.1, 0.32, LOW, boot="new")}
    assert list(fleet.run(90)) == [("alarm", None, "low")]


def test_trouble_that_returns_much_later_is_news_although_no_recovery_was_told(fleet):
    fleet.states, fleet.fields = {"gate": "healthy"}, {"gate": FOGGY}
    assert len(fleet.run(90)) == 1
    for pause, alerts_then in (600, 0), (600, 0), (1000, 1):
        fleet.fields = {"gate": estimating(None)}
        assert fleet.run(pause) == {}
        fleet.fields = {"gate": FOGGY}
        assert len(fleet.run(180)) == alerts_then
