import time

from sightcheck.runtime.delivery import broadcast
from sightcheck.runtime.delivery.broadcast import MAX_WAITING, Broadcast


def test_a_slow_listener_loses_its_oldest_results_and_a_quick_one_none(caplog):
    results, sent, heard = Broadcast("gate"), [b"%d" % number for number in range(MAX_WAITING + 7)], []
    with results.listen(lambda: None) as slow, results.listen(lambda: heard.append(quick.take())) as quick:
        for result in sent:
            results.send([result])
        assert (heard, list(iter(slow.take, None))) == (sent, sent[7:])
    assert (results.lost, results.latest, results.listeners) == (7, sent[-1], [])
    assert caplog.text.count("too slow for the results of gate") == 1


def test_a_stale_result_is_lost(monkeypatch):
    monkeypatch.setattr(broadcast, "MAX_WAIT_SECONDS", 0.01)
    with (results := Broadcast("gate")).listen(lambda: None) as listener:
        results.send([b"old", b"older"])
        time.sleep(0.02)
        assert (listener.take(), results.lost) == (None, 2)
