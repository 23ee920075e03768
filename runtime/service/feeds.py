"""A run's devices: each live source is one, and so are all its recordings together, or the folder that it follows."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.frames import posted_images
from sightcheck.runtime.frames.followed_folder import FollowedFolder
from sightcheck.runtime.frames.live_source import LiveSource, open_source, tell_apart
from sightcheck.runtime.frames.posted_images import PostedImages
from sightcheck.runtime.frames.recording import Recording
from sightcheck.runtime.frames.rules import Rules
from sightcheck.runtime.service.options import RunOptions

MAX_CAMERAS = 64

Feed = LiveSource | PostedImages | FollowedFolder | list[Recording]


def open_feeds(specs: Sequence[str], options: RunOptions) -> list[tuple[Feed, RunOptions]]:
    """Each feed, with the options under which it is a device of its own."""
    feeds = [_open_folder(specs, options)] if options.follows_folder else _open_sources(specs, options)
    names = _device_names(options, len(feeds))
    tell_apart(feeds, names)
    # A broker that keeps each login to one device's topics needs a login for each camera.
    urls: Sequence[str | None] = options.camera_mqtt or [options.mqtt] * len(names)
    if len(urls) != len(names):
        raise SightcheckError(f"Give --camera-mqtt once for each camera, in their order: {len(names)} URLs.")
    if options.publish_results and not any(urls):
        raise SightcheckError("--publish-results sends over MQTT: give --mqtt too. --port serves results without it.")
    options.require_all_or_none(names)
    return [(feed, replace(options, id=name, mqtt=url)) for feed, name, url in zip(feeds, names, urls, strict=True)]


def read_feed_tags(feed: Feed, rules: Rules) -> list[Callable[[], None]]:
    """Reads a feed's tags files as these rules need them. Calling the results puts them to use."""
    if isinstance(feed, PostedImages):
        return []
    if isinstance(feed, LiveSource):
        return [feed.recording.retag(rules)] if feed.recording else []
    return [source.retag(rules) for source in feed] if isinstance(feed, list) else [feed.retag(rules)]


def _open_sources(specs: Sequence[str], options: RunOptions) -> Sequence[Feed]:
    sources = [_open_source(spec, options) for spec in specs]
    recordings = [source for source in sources if isinstance(source, Recording)]
    cameras = [source for source in sources if not isinstance(source, Recording)]
    if bool(recordings) == bool(cameras):
        raise SightcheckError("A run takes either recordings or cameras: add --loop to play a recording as a camera.")
    return [recordings] if recordings else cameras


def _open_source(spec: str, options: RunOptions) -> Recording | LiveSource | PostedImages:
    if spec != posted_images.SPEC or Path(spec).exists():
        return open_source(spec, options.loop)
    if options.port is None:
        raise SightcheckError(f"The source `{spec}` waits for POST /frames: give --port too.")
    return PostedImages()


def _open_folder(specs: Sequence[str], options: RunOptions) -> Feed:
    if len(specs) != 1 or options.loop or not os.access(f"{specs[0]}/.", os.R_OK) or not specs[0]:
        raise SightcheckError("--follow and --once take one folder, without --loop: give one that can be read.")
    if options.state is None:
        raise SightcheckError("--follow and --once record what they have scored: give --state a folder for that.")
    return FollowedFolder(Path(specs[0]), options.once, options.limits.seconds)


def _device_names(options: RunOptions, count: int) -> Sequence[str]:
    if count > MAX_CAMERAS:
        raise SightcheckError(f"There are {count} cameras: give a run at most {MAX_CAMERAS}.")
    if not (names := options.camera_id):
        return [options.name] if count == 1 else [f"{options.name}-{number + 1}" for number in range(count)]
    if not count == len(names) == len(set(names) - {""}):
        raise SightcheckError(f"Give --camera-id once for each camera, in their order: {count} different names.")
    return names
