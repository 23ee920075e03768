"""Mutes hold back a device's, a site's or the fleet's alerts for a time."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, model_validator
from sqlalchemy import ColumnElement, Connection, false, func, select

from sightcheck.fleet.alerts.schema import mutes
from sightcheck.fleet.arrivals import Name
from sightcheck.fleet.bulk import Row
from sightcheck.fleet.schema import devices, watch
from sightcheck.runtime.messages.protocol import Label

MAX_HOURS = 366 * 24


class Mute(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt "device" would mute the fleet

    device: Name | None = None
    site: Label | None = None
    hours: Annotated[float, Field(gt=0, le=MAX_HOURS, strict=True)]
    reason: Label = ""

    @model_validator(mode="after")
    def _one_target(self) -> "Mute":
        if self.device is not None and self.site is not None:
            raise ValueError("give a device or a site, not both")
        return self


def add_mute(connection: Connection, mute: Mute, now: float) -> Row:
    """A mute that is repeated, with the same target and reason, only gets a new end."""
    connection.execute(watch.update().values(checked=watch.c.checked))  # two at once take turns
    connection.execute(mutes.delete().where(mutes.c.until <= now))
    values, until = mute.model_dump(exclude={"hours"}), now + mute.hours * 3600
    repeated = connection.execute(mutes.update().filter_by(**values).values(until=until).returning(mutes)).first()
    return (
        repeated or connection.execute(mutes.insert().values(**values, until=until).returning(mutes)).one()
    )._asdict()


def active_mutes(connection: Connection, now: float) -> list[Row]:
    return [row._asdict() for row in connection.execute(select(mutes).where(mutes.c.until > now).order_by(mutes.c.id))]


def mutes_over(connection: Connection, now: float, site: str | None, device: str | None = None) -> list[Row]:
    """The active mutes that cover all of a device, of a site or, given neither, of the fleet."""
    return [
        mute
        for mute in active_mutes(connection, now)
        if mute["site"] in (None, site) and mute["device"] in (None, device)
    ]


def muted_at(now: float) -> ColumnElement[bool]:
    """Whether a row of `devices` is muted. Each of the three lists is read once, not once for each device."""
    active = select(mutes).where(mutes.c.until > now)
    by_device = devices.c.device.in_(active.with_only_columns(mutes.c.device))
    by_site = devices.c.site.in_(active.with_only_columns(mutes.c.site))
    whole_fleet = active.where(mutes.c.device.is_(None), mutes.c.site.is_(None)).exists()
    return func.coalesce(by_device | by_site | whole_fleet, false())
