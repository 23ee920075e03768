import importlib
from pathlib import Path

import pytest


@pytest.fixture
def soak(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    return importlib.import_module("soak")


def test_the_verdict_fails_on_slow_growth_and_not_on_warming_up_or_one_odd_round(soak):
    def failures(usage):
        return [failure.split()[0] for failure in soak.growth_failures([soak.Usage(*usage(n)) for n in range(50)])]

    assert failures(lambda n: (240 if n else 200, 17 + (n == 48), 19)) == []
    assert failures(lambda n: (240 + n / 5, 17, 19)) == ["megabytes"]
    assert failures(lambda n: (240, 17 + n // 25, 19 + n // 25)) == ["threads", "handles"]
    assert soak.growth_failures([soak.Usage(240, 17, 19)] * 2)
