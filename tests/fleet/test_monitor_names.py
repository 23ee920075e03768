import pytest
from arrivals import arrival

from sightcheck.fleet.arrivals import read


@pytest.mark.parametrize(("device", "allowed"), [("van:signs", True), ("van2", False), ("bus:van", False)])
def test_a_topic_carries_only_its_own_monitors(device, allowed):
    message = arrival(1.8e9, device=device)._replace(topic="sightcheck/van/report")
    if allowed:
        assert read(message).fields.device == device
    else:
        with pytest.raises(ValueError, match="another device"):
            read(message)
