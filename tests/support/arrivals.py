"""Messages as a collector receives them."""

import json
from datetime import datetime, timezone

from reports import device_report

from sightcheck.fleet.arrivals import Arrival
from sightcheck.runtime.messages.protocol import stamp, topic

FIELDS = device_report().model_dump(mode="json", exclude={"trouble"})
"""Unless a test gives `trouble`, the collector must judge the report, as it does one of release 0.2.0."""


def arrival(time, received=None, wait=None, **changes):
    """A report whose clock read `time`, in seconds. A change that is a dictionary updates the report's own."""
    fields = FIELDS | {"time": datetime.fromtimestamp(time, timezone.utc).isoformat()}
    for name, value in changes.items():
        fields[name] = (fields.get(name) or {}) | value if isinstance(value, dict) else value
    payload = json.dumps(fields).encode()
    received = time if received is None else received
    return Arrival(topic(fields["device"], "report"), stamp(payload, wait) if wait else payload, received)
