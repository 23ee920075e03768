import io
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from operator import getitem

import pytest
import requests
from fleets import dashboard, receiver
from http_client import ask
from processes import free_port

from sightcheck.fleet.alerts.messages import Group, add_alert
from sightcheck.fleet.alerts.notifier import Notifier
from sightcheck.fleet.alerts.recipient import GIVE_UP_SECONDS
from sightcheck.fleet.alerts.webhook import Webhook
from sightcheck.runtime.common.errors import SightcheckError

NOW = time.time()


@pytest.fixture
def logged():
    """What a program's own log gets. pytest's `caplog` also hears loggers that pass nothing on."""
    logging.root.addHandler(handler := logging.StreamHandler(text := io.StringIO()))
    yield text.getvalue
    logging.root.removeHandler(handler)


def registered(engine, url, kind=Webhook):
    webhook = kind(url, "Webhook 1")
    webhook.register(engine)
    webhook.dashboard = "https://fleet/"
    return webhook


def raise_alerts(engine, *sites, names=("gate",)):
    with engine.begin() as connection:
        for site in sites:
            add_alert(connection, Group("alarm", site, "dark"), names, NOW)


def test_alerts_are_retried_in_order_across_a_restart(engine):
    raise_alerts(engine, "before the webhook existed")
    with receiver(503, 302, 404) as server:
        webhook = registered(engine, server.url)
        raise_alerts(engine, "first", "second")
        assert [webhook.send_next(engine, NOW + seconds) for seconds in [0, 0.5, 1]] == [False] * 3
        assert server.statuses == [404]
        webhook = registered(engine, server.url)
        assert [webhook.send_next(engine, NOW + seconds) for seconds in [3, 7, 7, 7]] == [False, True, True, False]
    assert [alert["site"] for alert in server.taken] == ["first", "second"]


def test_an_alert_that_cannot_arrive_does_not_block_the_rest(engine):
    with receiver(400) as server:
        webhook = registered(engine, server.url)
        raise_alerts(engine, "refused", "late", "taken")
        assert all(webhook.send_next(engine, now) for now in [NOW, NOW + GIVE_UP_SECONDS + 1, NOW])
    assert [alert["site"] for alert in server.taken] == ["taken"]


def test_several_collectors_send_each_alert_once(engine):
    def drain(webhook):
        while len(server.taken) < 20:
            webhook.send_next(engine, NOW)

    with receiver() as server, ThreadPoolExecutor(3) as pool:
        webhooks = [registered(engine, server.url) for _ in range(3)]
        raise_alerts(engine, *map(str, range(20)))
        list(pool.map(drain, webhooks))
    assert [alert["site"] for alert in server.taken] == list(map(str, range(20)))


def test_the_post_has_the_login_and_keeps_names_as_text(engine):
    with receiver() as server:
        webhook = registered(engine, server.url.replace("//", "//me:p%40ss@") + "/früh?key=a%2Fb")
        raise_alerts(engine, "<!channel>", names=list("gfedcba"))
        webhook.send_next(engine, NOW)
    assert server.last_request == ("/fr%C3%BCh?key=a%2Fb", "Basic bWU6cEBzcw==")
    [alert] = server.taken
    assert (alert["site"], alert["total"], alert["devices"]) == ("<!channel>", 7, list("abcdefg"))
    assert alert["link"] == (link := "https://fleet/?site=%3C%21channel%3E")
    assert alert["text"] == f"Accuracy alarm (dark) at &lt;!channel&gt;: a, b, c, d, e and 2 more {link}"
    assert alert["content"] == f"Accuracy alarm (dark) at <\u200b!channel>: a, b, c, d, e and 2 more {link}"


def test_a_chat_gets_a_text_that_it_takes_and_a_link_that_it_does_not_cut(engine):
    with receiver() as server:
        webhook = registered(engine, server.url)
        raise_alerts(engine, "Main St.", "門" * 300, names=[letter * 200 for letter in "abcde"])
        assert webhook.send_next(engine, NOW) and webhook.send_next(engine, NOW)
    assert [len(alert["content"]) for alert in server.taken] == [1000, 1000]
    assert server.taken[0]["content"].endswith("e… https://fleet/?site=Main+St%2E")


def test_a_failure_shows_but_the_url_does_not(engine, caplog):
    caplog.set_level("DEBUG")
    webhook = registered(engine, f"http://me:hunter2@127.0.0.1:{free_port()}/hunter2")
    raise_alerts(engine, "north")
    webhook.send_next(engine, NOW)
    with dashboard(engine, recipients=[webhook]) as port:
        page, metrics = ask(port, "/alerts").text, ask(port, "/metrics").text
    assert "ConnectionRefusedError" in caplog.text and "ConnectionRefusedError" in page
    assert 'sightcheck_collector_waiting_alerts{webhook="Webhook 1"} 1' in metrics
    assert "hunter2" not in caplog.text + page + metrics


@pytest.mark.parametrize("url", ["hunter2", "file:///hunter2", "https://", "http://me:a/hunter2@127.0.0.1"])
def test_a_bad_url_is_refused_without_being_repeated(url):
    with pytest.raises(SightcheckError, match="Webhook 1") as error:
        Webhook(url, "Webhook 1")
    assert "hunter2" not in str(error.value)


def test_a_notification_is_retried_in_order_and_dropped_only_if_it_is_to_blame(engine, logged):
    with receiver(503, 302, 200, 400) as server:
        notifier = registered(engine, server.url.replace("http", "json") + "/hunter2", Notifier)
        raise_alerts(engine, "first", "refused", "last")
        done = [notifier.send_next(engine, NOW + seconds) for seconds in [0, 10, 20, 20, 20, 20]]
    assert done == [False, False, True, True, True, False]
    assert [alert["message"] for alert in server.taken] == [
        f"Accuracy alarm (dark) at {site}: gate https://fleet/device?id=gate" for site in ("first", "last")
    ]
    assert "HTTP 503" in logged() and "hunter2" not in logged()


@pytest.mark.parametrize(
    ("url", "path_to_text"),
    [
        (f"https://discord.com/api/webhooks/{'1' * 18}/{'t' * 64}", ["content"]),
        ("pagerduty://routing-key@api-key", ["payload", "summary"]),
        ("workflows://teams.invalid/flow/signature", ["attachments", 0, "content", "body", 0, "text"]),
    ],
)
def test_each_service_gets_its_own_form_in_which_a_name_calls_nobody(engine, monkeypatch, url, path_to_text):
    with receiver() as server:
        send = requests.Session.send

        def send_to_receiver(session, request, **options):
            request.url = server.url
            return send(session, request, **options | {"proxies": {}})

        monkeypatch.setattr(requests.Session, "send", send_to_receiver)
        notifier = registered(engine, url, Notifier)
        raise_alerts(engine, "@everyone <at>boss</at> [here](there)")
        assert notifier.send_next(engine, NOW)
    (body,) = server.taken
    text = reduce(getitem, path_to_text, body)
    assert "Accuracy alarm" in text and "everyone" in text
    assert not any(markup in str(body) for markup in ("@everyone", "<at>", "](", "github.com"))


@pytest.mark.parametrize("url", ["hunter2", "nosuch://hunter2", "discord://hunter2", "https://127.0.0.1/hunter2"])
def test_a_url_that_apprise_cannot_use_is_refused_without_being_repeated(url, logged):
    with pytest.raises(SightcheckError, match="Notification 1 is no URL") as error:
        Notifier(url, "Notification 1")
    assert "hunter2" not in str(error.value) + logged()
