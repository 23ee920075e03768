import json
import time
from urllib.parse import quote, urlencode

import pytest
from arrivals import arrival
from fleets import AWKWARD_NAMES, dashboard, report
from http_client import ask
from processes import free_port
from sqlalchemy import create_engine

from sightcheck.fleet.store import store


@pytest.fixture
def port(engine):
    with dashboard(engine) as port:
        yield port


def every_item(port, path, **query):
    page = {"next": ""}
    while page["next"] is not None:
        page = ask(port, f"{path}?{urlencode(query | {'cursor': page['next']})}").json()
        assert list(page) == ["items", "next"] and 0 < len(page["items"]) <= query["limit"]
        yield from page["items"]


def test_reports_come_newest_first_and_once_each_even_with_equal_times(engine, port):
    start = int(time.time()) - 100
    sent = [arrival(start + sequence // 4, sequence=sequence, extra="kept") for sequence in range(12)]
    store(engine, sent)
    items = list(every_item(port, "/api/devices/gate-3/reports", limit=3))
    assert [item["sequence"] for item in items] == list(range(11, -1, -1))
    last = json.loads(sent[-1].payload)
    assert items[0].items() >= (last | {"time": last["time"].replace("+00:00", "Z")}).items()


def test_a_1970_clock_is_corrected(engine, port):
    trouble = {"kind": "view", "cause": "moved", "since": "1970-01-01T00:00:20Z"}
    store(engine, [arrival(50, received=1_800_000_000, trouble=trouble)])
    [item] = ask(port, "/api/devices/gate-3/reports").json()["items"]
    assert item["trouble"] == trouble | {"since": "2027-01-15T07:59:30Z"}
    assert (item["time"], item["device_time"]) == ("2027-01-15T08:00:00Z", "1970-01-01T00:00:50+00:00")


def test_any_name_can_be_listed_filtered_read_and_retired(engine, port):
    store(engine, [report(name, "healthy", time.time(), site=name, model=name) for name in AWKWARD_NAMES])
    assert sorted(item["device"] for item in every_item(port, "/api/devices", limit=1)) == sorted(AWKWARD_NAMES)
    assert len(list(every_item(port, "/api/devices", limit=9, name="%"))) == 1
    for name in AWKWARD_NAMES:
        path = f"/api/devices/{quote(name, safe='')}"
        assert [item["device"] for item in every_item(port, "/api/devices", limit=9, site=name, model=name)] == [name]
        assert ask(port, path, method="DELETE").status == 204
        assert [item["device"] for item in every_item(port, f"{path}/reports", limit=9)] == [name]
    assert ask(port, "/api/devices").json() == {"items": [], "next": None}
    assert "device=" not in ask(port, "/metrics").text
    assert ask(port, f"{path}/restore", "", method="POST").status == 204
    store(engine, [report(AWKWARD_NAMES[4], "healthy", time.time() + 1)])
    assert {item["device"] for item in every_item(port, "/api/devices", limit=9)} == set(AWKWARD_NAMES[4:])
    assert len(list(every_item(port, "/api/devices", limit=9, state="retired"))) == 4
    assert len(list(every_item(port, "/api/devices", limit=9, name="ZÜRICH "))) == 1


def test_bad_requests_get_one_line(engine, port):
    store(engine, [arrival(time.time())])
    reports = "/api/devices/gate-3/reports"
    queries = ["limit=0", "limit=1001", "limit=x", "cursor=%C3%BC", "cursor=W05hTiwxXQ=="]
    paths = [f"{path}?{query}" for path in ["/api/devices", reports, "/api/alerts"] for query in queries]
    paths += ["/api/devices/%00/reports", "/?site=%00", "/?state=fine", "/?page=0", "/device", "/device?id=a&span=0"]
    for path in paths:
        status, text = ask(port, path)
        assert (path, status, type(json.loads(text)["detail"])) == (path, 422, str)
    assert [ask(port, path).status for path in ["/api/devices/nobody/reports", "/device?id=nobody"]] == [404, 404]
    assert [ask(port, path).status for path in [f"{reports}?limit=1000", f"/?page={10**30}", "/readyz"]] == [200] * 3


def test_mutes_are_made_listed_and_ended(engine, port):
    store(engine, [report("a", "alarm", time.time(), site="north"), report("b", "alarm", time.time())])
    wrong = [{}, {"hours": 0}, {"hours": 1e9}, {"hours": 1, "devcie": "a"}, {"hours": 1, "device": "a", "site": "b"}]
    assert {ask(port, "/api/mutes", json.dumps(body), method="POST").status for body in wrong} == {422}
    mute = ask(port, "/api/mutes", '{"site": "north", "hours": 1}', method="POST").json()
    again = ask(port, "/api/mutes", '{"site": "north", "hours": 2}', method="POST").json()
    assert ask(port, "/api/mutes").json()["items"] == [again] and again["id"] == mute["id"]
    assert [item["muted"] for item in ask(port, "/api/devices").json()["items"]] == [True, False]
    assert [ask(port, f"/api/mutes/{mute['id']}", method="DELETE").status for _ in range(2)] == [204, 404]
    assert ask(port, "/api/mutes").json()["items"] == []


def test_without_its_database_the_collector_is_alive_but_not_ready():
    with dashboard(create_engine(f"postgresql+psycopg://postgres@127.0.0.1:{free_port()}/fleet")) as port:
        assert [ask(port, path).status for path in ["/livez", "/readyz", "/", "/metrics"]] == [200, 503, 503, 503]
