"""A run's devices: each live source is one, and so are all its recordings together, or the folder that it follows."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames import posted_images
from sightcheck.runtime.frames.followed_folder import FollowedFolder
from sightcheck.runtime.frames.live_source import LiveSource, open_source, tell_apart
from sightcheck.runtime.frames.posted_images import PostedImages
from sightcheck.runtime.frames.recording import Recording
from sightcheck.runtime.frames.rules import Rules
from sightcheck.runtime.service.camera_tables import about_camera, read_cameras
from sightcheck.runtime.service.options import CameraOptions, RunOptions

MAX_CAMERAS = 64
MIXED = "A run takes either recordings or cameras: add --loop to play a recording as a camera."

Feed = LiveSource | PostedImages | FollowedFolder | list[Recording]


class DeviceFeed(NamedTuple):
    feed: Feed
    options: CameraOptions


def open_feeds(bundle: Path | None, specs: Sequence[str], tables: object, options: RunOptions) -> list[DeviceFeed]:
    """From the sources on a command line, or else from the cameras' tables in a settings file."""
    usual = replace(CameraOptions.within(options), bundle=bundle)
    devices = _from_tables(tables, specs, usual) if tables else _from_specs(specs, usual)
    feeds, names = [feed for feed, _ in devices], [own.name for _, own in devices]
    if len(devices) > MAX_CAMERAS:
        raise SightcheckError(f"There are {len(devices)} cameras: give a run at most {MAX_CAMERAS}.")
    if len({isinstance(feed, list) for feed in feeds}) > 1:
        raise SightcheckError(MIXED)
    if options.publish_results and not any(own.mqtt for _, own in devices):
        raise SightcheckError("--publish-results sends over MQTT: give --mqtt too. --port serves results without it.")
    firsts = (feed[0] if isinstance(feed, list) else feed for feed in feeds)
    tell_apart({feed: name for feed, name in zip(firsts, names, strict=True) if not isinstance(feed, FollowedFolder)})
    options.require_all_or_none([own.name for _, own in devices if own.background == options.background])
    return devices


def read_feed_tags(feed: Feed, rules: Rules) -> list[Callable[[], None]]:
    """Reads a feed's tags files as these rules need them. Calling the results puts them to use."""
    if isinstance(feed, PostedImages):
        return []
    if isinstance(feed, LiveSource):
        return [feed.recording.retag(rules)] if feed.recording else []
    return [source.retag(rules) for source in feed] if isinstance(feed, list) else [feed.retag(rules)]


def _from_tables(tables: object, specs: Sequence[str], usual: CameraOptions) -> list[DeviceFeed]:
    if specs or usual.camera_id or usual.camera_mqtt:
        raise SightcheckError("The cameras have tables: leave out other sources, --camera-id and --camera-mqtt.")
    devices = []
    for own in read_cameras(tables, usual):
        with about_camera(own.name):
            devices.append(DeviceFeed(_open([own.source], own)[0], own))
    return devices


def _from_specs(specs: Sequence[str], usual: CameraOptions) -> list[DeviceFeed]:
    if not (usual.bundle and specs):
        raise SightcheckError("Give a bundle and a source, or a settings file with a [cameras.NAME] table for each.")
    names = _device_names(usual, len(feeds := _open(specs, usual)))
    # A broker that keeps each login to one device's topics needs a login for each camera.
    urls: Sequence[str | None] = usual.camera_mqtt or [usual.mqtt] * len(names)
    if len(urls) != len(names):
        raise SightcheckError(f"Give --camera-mqtt once for each camera, in their order: {len(names)} URLs.")
    named = zip(feeds, names, urls, strict=True)
    return [DeviceFeed(feed, replace(usual, id=name, mqtt=url)) for feed, name, url in named]


def _open(specs: Sequence[str], options: RunOptions) -> Sequence[Feed]:
    if options.follows_folder:
        return [_open_folder(specs, options)]
    sources = [_open_source(spec, options) for spec in specs]
    recordings = [source for source in sources if isinstance(source, Recording)]
    cameras = [source for source in sources if not isinstance(source, Recording)]
    if recordings and cameras:
        raise SightcheckError(MIXED)
    return [recordings] if recordings else cameras


def _open_source(spec: str, options: RunOptions) -> Recording | LiveSource | PostedImages:
    if spec != posted_images.SPEC or Path(spec).exists():
        return open_source(spec, options.loop)
    if options.port is None:
        raise SightcheckError(f"The source `{spec}` waits for POST /frames: give --port too.")
    return PostedImages(options.max_rate)


def _open_folder(specs: Sequence[str], options: RunOptions) -> Feed:
    if len(specs) != 1 or options.loop or not os.access(f"{specs[0]}/.", os.R_OK) or not specs[0]:
        raise SightcheckError("--follow and --once take one folder, without --loop: give one that can be read.")
    if options.state is None:
        raise SightcheckError("--follow and --once record what they have scored: give --state a folder for that.")
    return FollowedFolder(Path(specs[0]), options.once, options.limits.seconds)


def _device_names(options: RunOptions, count: int) -> Sequence[str]:
    if not (names := options.camera_id):
        return [options.name] if count == 1 else [f"{options.name}-{number + 1}" for number in range(count)]
    if not count == len(names) == len(set(names) - {""}):
        raise SightcheckError(f"Give --camera-id once for each camera, in their order: {count} different names.")
    return names
