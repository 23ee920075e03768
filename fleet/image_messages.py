"""What is checked of every message that carries images."""

from typing import TypeVar

from sightcheck.fleet.arrivals import Arrival
from sightcheck.runtime.messages.audit_sample import Sample
from sightcheck.runtime.messages.pictures import PictureSet
from sightcheck.runtime.messages.protocol import Wait, unstamp

Images = TypeVar("Images", Sample, PictureSet)


def read_images(arrival: Arrival, kind: type[Images], most_bytes: int) -> tuple[Images, Wait]:
    """Raises a ValueError that says why the message is not usable."""
    body, wait = unstamp(arrival.payload)
    if len(body) > most_bytes:
        raise ValueError(f"over {most_bytes} bytes")
    sent = kind.model_validate_json(body)
    if sent.device != arrival.sender:
        raise ValueError("names another device than its topic")
    return sent, wait
