import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.needs("mosquitto", "initdb")]

SCRIPTS = Path(__file__).parents[2] / "scripts"


def script(name, *options):
    return subprocess.run([sys.executable, SCRIPTS / name, *options], stdout=subprocess.PIPE, text=True, timeout=300)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_kills_and_a_cut_link_lose_and_double_nothing(database, detector_bundle):
    result = json.loads(script("fleet_faults.py", "--kills", "4", "--db", database, "--bundle", detector_bundle).stdout)
    assert result.pop("faults") == {"broker": 1, "collector": 1, "gate-1": 1, "van/2": 1, "link": 1}
    assert result.pop("stored") >= result.pop("printed") > 0
    assert result.pop("boxes") > 0
    assert result == {"lost": 0, "gaps": 0, "doubled": 0, "miscounted": 0, "undelivered": 0}
