"""What happens to a fixed camera: harms, ordinary events, and the light of a day.

An event takes a picture, as float32 levels, and the `Stage`. The events left out had no part in choosing the rules.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from sightcheck.kernels.arrays import Array

HOUR, DAY = 3600, 86_400


@dataclass(frozen=True)
class Stage:
    seconds: float
    """Since the event began."""
    seed: int = 0
    others: Sequence[Array] = ()
    """Further things that this camera may be shown."""
    elsewhere: Sequence[Array] = ()
    """Pictures of other places."""

    @property
    def lasting(self) -> np.random.Generator:
        """It gives the same numbers for every frame."""
        return np.random.default_rng(self.seed)

    @property
    def fleeting(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, abs(round(1000 * self.seconds))])

    def ramp(self, seconds: float) -> float:
        return min(1.0, self.seconds / seconds)


Event = Callable[[Array, Stage], Array]


def photograph(picture: Array, noise: float = 2) -> Array:
    """With a sensor's noise, from OpenCV's generator, which is several times as fast as NumPy's."""
    grain = cv2.randn(np.empty(picture.shape, np.float32), np.zeros(3), np.full(3, float(noise)))
    return np.asarray(cv2.add(np.asarray(picture, np.float32), grain, dtype=cv2.CV_8U))


def colour(blue: float, green: float, red: float) -> Array:
    return np.array([blue, green, red], np.float32)


def fitted(picture: Array, like: Array) -> Array:
    return np.asarray(cv2.resize(picture, like.shape[1::-1], interpolation=cv2.INTER_AREA), np.float32)


@lru_cache(32)
def blotches(shape: tuple[int, ...], seed: int, across: int) -> Array:
    """[height, width, 1]: a smooth field from about 0 to 1."""
    coarse = np.random.default_rng([seed, across]).permutation(np.linspace(0, 1, across**2)).astype(np.float32)
    return np.asarray(cv2.resize(coarse.reshape(across, -1), shape[1::-1], interpolation=cv2.INTER_CUBIC)[..., None])


@lru_cache(8)
def places(shape: tuple[int, ...]) -> Array:
    """[2, height, width, 1]: how far down and across each pixel lies, from 0 to 1."""
    return np.asarray(np.mgrid[0 : 1 : shape[0] * 1j, 0 : 1 : shape[1] * 1j][..., None], np.float32)


def spot(picture: Array, down: float, across: float, radius: float) -> Array:
    rows, columns = places(picture.shape)
    return np.asarray(np.exp(-((rows - float(down)) ** 2 + (columns - float(across)) ** 2) / radius**2))


def blend(picture: Array, cover: Array | Sequence[float] | float, share: Array | float) -> Array:
    return np.asarray(picture + (np.asarray(cover, np.float32) - picture) * np.clip(share, 0, 1), np.float32)


def blur(picture: Array, share: float) -> Array:
    """By a share of the picture's height."""
    return np.asarray(cv2.GaussianBlur(picture, (0, 0), 1e-3 + share * len(picture)))


def aim(picture: Array, degrees: float = 0, zoom: float = 1, across: float = 0, down: float = 0) -> Array:
    height, width = picture.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, zoom)
    matrix[:, 2] += across * width, down * height
    return np.asarray(cv2.warpAffine(picture, matrix, (width, height), borderMode=cv2.BORDER_REFLECT))


def haze(picture: Array, stage: Stage, strength: float = 1) -> Array:
    return blend(picture, 190, strength * (0.92 - 0.2 * places(picture.shape)[0]))


def mud(picture: Array, stage: Stage, strength: float = 1) -> Array:
    return blend(picture, (40, 55, 70), (blotches(picture.shape, stage.seed, 6) - 1 + 0.75 * strength) * 5)


def defocus(picture: Array, stage: Stage, strength: float = 1) -> Array:
    return blur(picture, strength * 0.3 / math.sqrt(len(picture)))


def cloth(picture: Array, stage: Stage) -> Array:
    """It hangs over two thirds of the lens."""
    return blend(picture, 25 + 15 * blotches(picture.shape, stage.seed, 3), (0.72 - places(picture.shape)[1]) * 12)


def tape(picture: Array, stage: Stage) -> Array:
    """The camera turns up its gain."""
    return photograph(blend(picture, 20 + 25 * blotches(picture.shape, stage.seed, 2), 1), 6).astype(np.float32)


def low_sun(picture: Array, stage: Stage) -> Array:
    down, across = stage.lasting.uniform(0.3, 0.6, 2)
    return np.asarray(picture + 400 * spot(picture, down, across, 0.45))


def web(picture: Array, stage: Stage) -> Array:
    threads, side = np.zeros((256, 256), np.float32), stage.lasting.integers(0, 256, (45, 2, 2))
    cv2.polylines(threads, list(side.astype(np.int32)), False, [1], 6)
    return blend(picture, 225, 1.2 * blur(fitted(threads, picture), 0.012)[..., None])


def drops(picture: Array, stage: Stage) -> Array:
    return blend(picture, blur(aim(picture, 180), 0.06), (blotches(picture.shape, stage.seed, 9) - 0.3) * 6)


def frost(picture: Array, stage: Stage) -> Array:
    crystals = 170 + 50 * blotches(picture.shape, stage.seed, 24)
    return blend(blur(picture, 0.01), crystals, stage.ramp(40) * (1.05 - 0.5 * spot(picture, 0.5, 0.5, 0.3)))


def paint(picture: Array, stage: Stage) -> Array:
    down, across = stage.lasting.uniform(0.4, 0.6, 2)
    return blend(picture, (30, 30, 170), stage.ramp(6) * 2.2 * spot(picture, down, across, 0.42))


def leaf(picture: Array, stage: Stage) -> Array:
    """It moves in the wind."""
    green = colour(30, 90, 45) * (0.6 + 0.8 * blotches(picture.shape, stage.seed, 7))
    rows, columns = places(picture.shape)
    return blend(picture, green, (1.3 + 0.08 * math.sin(stage.seconds) - rows - columns) * 15)


def blocks(picture: Array, stage: Stage) -> Array:
    across = max(6, round(1.2 * math.sqrt(len(picture))))
    small = cv2.resize(picture, (across, across), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(small, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST))


def shudder(picture: Array, stage: Stage) -> Array:
    return np.asarray(cv2.blur(picture, (round(1.5 * math.sqrt(picture.shape[1])), 1)))


def sticker(picture: Array, stage: Stage) -> Array:
    rows, columns = places(picture.shape)
    return blend(picture, (90, 200, 215), (0.39 - np.maximum(abs(rows - 0.5), abs(columns - 0.5))) * 25)


HARMS: dict[str, Event] = {
    "haze": haze,
    "growing haze": lambda picture, stage: haze(picture, stage, stage.ramp(40)),
    "mud": mud,
    "cloth": cloth,
    "tape": tape,
    "paper": lambda picture, stage: blend(picture, 200 + 30 * blotches(picture.shape, stage.seed, 3), 1),
    "defocus": defocus,
    "on its side": lambda picture, stage: aim(picture, 90),
    "upside down": lambda picture, stage: aim(picture, 180),
    "mirrored": lambda picture, stage: picture[:, ::-1],
    "panned": lambda picture, stage: aim(picture, across=0.35, down=0.1),
    "zoomed": lambda picture, stage: aim(picture, zoom=1.8),
    "elsewhere": lambda picture, stage: fitted(stage.elsewhere[stage.seed % len(stage.elsewhere)], picture),
    "low sun": low_sun,
    "lamps off": lambda picture, stage: 0.04 * picture,
    "gain": lambda picture, stage: photograph(picture, 45).astype(np.float32),
}
HARMS_LEFT_OUT: dict[str, Event] = {
    "web": web,
    "drops": drops,
    "frost": frost,
    "paint": paint,
    "leaf": leaf,
    "sticker": sticker,
    "misted": lambda picture, stage: blend(picture, 60 + 0.7 * blur(picture, 0.08), 1.6 * spot(picture, 0.5, 0.5, 0.5)),
    "tilted": lambda picture, stage: aim(picture, 37 * stage.ramp(3), down=0.05),
    "flipped": lambda picture, stage: picture[::-1],
    "slipping": lambda picture, stage: aim(picture, down=0.4 * stage.ramp(40)),
    "overexposed": lambda picture, stage: 6 * picture + 40,
    "stuck filter": lambda picture, stage: colour(50, 0, 90) + picture * colour(0.8, 0.45, 0.9),
    "red for blue": lambda picture, stage: picture[..., ::-1],
    "shudder": shudder,
    "blocks": blocks,
    "hum bars": lambda picture, stage: picture + 70 * np.sin(40 * places(picture.shape)[0] + stage.seconds),
}


def stamp(picture: Array, stage: Stage) -> Array:
    """A running clock along the top."""
    seconds, scale, picture = int(stage.seconds), picture.shape[1] / 900, photograph(picture, 0)
    text = f"2027-03-04 {seconds // HOUR % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    for level, thickness in (0, 4), (255, 2):
        at, width = (round(10 * scale), round(34 * scale)), max(1, round(thickness * scale))
        cv2.putText(picture, text, at, cv2.FONT_HERSHEY_SIMPLEX, scale, (level,) * 3, width)
    return picture.astype(np.float32)


def shadows(picture: Array, stage: Stage, drift: float = 1 / 200, depth: float = 0.5) -> Array:
    """Hard ones, which drift by a share of the picture each second."""
    field = np.roll(blotches(picture.shape, stage.seed + 1, 5), round(drift * stage.seconds * picture.shape[1]), 1)
    return np.asarray(picture * (1 - depth * ((field - 0.55) * 30).clip(0, 1)))


def infrared(picture: Array, stage: Stage) -> Array:
    """Grey, with bright leaves, and lit from the camera."""
    blue, green, red = picture.transpose(2, 0, 1)
    grey = (0.6 * red + 0.4 * green + 1.2 * (green - blue).clip(0, 50))[..., None]
    return np.asarray(np.repeat(grey * (0.25 + 0.85 * spot(picture, 0.75, 0.5, 0.55)), 3, 2))


def van(picture: Array, stage: Stage, size: float = 0.5) -> Array:
    """A plain side with windows and wheels, over `size` of the picture's width and height."""
    side = np.full((60, 100, 3), stage.lasting.choice([50, 225]), np.float32)
    side[8:24, 68:95], side[50:] = 90, 70
    for across in 20, 78:
        cv2.circle(side, (across, 50), 9, (15,) * 3, -1)
    picture = np.array(picture)
    down, across = (1 - size) * stage.lasting.uniform((0.5, 0), 1)
    top, left = round(down * len(picture)), round(across * picture.shape[1])
    part = picture[top : top + round(size * len(picture)), left : left + round(size * picture.shape[1])]
    part[:] = fitted(side, part)
    return picture


def wind(picture: Array, stage: Stage) -> Array:
    across, down = stage.fleeting.normal(0, 0.008, 2)
    return aim(picture, across=across, down=down)


def passer_by(picture: Array, stage: Stage) -> Array:
    return cloth(picture, stage) if stage.seconds % 40 < 6 else picture


def specks(picture: Array, stage: Stage, share: float, length: int) -> Array:
    falling = (stage.fleeting.random(picture.shape[:2], np.float32) < share).astype(np.float32)
    return blend(picture, 235, 0.15 + length * 0.5 * cv2.blur(falling, (1, length))[..., None])


def crowd(picture: Array, stage: Stage) -> Array:
    picture, rng = np.array(picture), stage.fleeting
    for across, down in rng.random((14, 2)) * picture.shape[1::-1]:
        axes = round(picture.shape[1] / 30), round(len(picture) / 8)
        cv2.ellipse(picture, (round(across), round(down)), axes, 0, 0, 360, rng.uniform(20, 180, 3).tolist(), -1)
    return picture


def recompressed(picture: Array, stage: Stage) -> Array:
    content = cv2.imencode(".jpg", photograph(picture), [cv2.IMWRITE_JPEG_QUALITY, 25])[1]
    return np.asarray(cv2.imdecode(content, cv2.IMREAD_COLOR), np.float32)


def shown(picture: Array, stage: Stage, every: float = math.inf) -> Array:
    return fitted(stage.others[int(stage.seconds / every) % len(stage.others)], picture)


ORDINARY: dict[str, Event] = {
    "nothing": lambda picture, stage: picture,
    "cloud": lambda picture, stage: blend(picture, picture.mean(), 0.25 * stage.ramp(20)) * (1 - 0.3 * stage.ramp(20)),
    "dusk": lambda picture, stage: picture * colour(1, 0.9, 0.85) * 0.25 ** stage.ramp(100),
    "infrared": infrared,
    "shadows": shadows,
    "lamp": lambda picture, stage: picture * (1 + 0.9 * spot(picture, 0.3, 0.7, 0.35)),
    "wind": wind,
    "clock": stamp,
    "passer-by": passer_by,
    "van": van,
    "next thing": shown,
}
ORDINARY_LEFT_OUT: dict[str, Event] = {
    "hunting exposure": lambda picture, stage: picture * (1 + 0.35 * math.sin(stage.seconds / 2)),
    "white balance": lambda picture, stage: picture * colour(0.8, 1, 1.2),
    "sunshine": lambda picture, stage: shadows(1.5 * picture - 20, stage, 0, 0.6),
    "headlights": lambda picture, stage: low_sun(picture, stage) if stage.seconds % 45 < 10 else picture,
    "insect": lambda picture, stage: blend(picture, 20, 2 * spot(picture, 0.4, stage.seconds / 90 % 1, 0.1)),
    "rain": lambda picture, stage: specks(picture, stage, 0.004, 5),
    "snowfall": lambda picture, stage: specks(picture, stage, 0.02, 2),
    "nudge": lambda picture, stage: aim(picture, 2, across=0.03, down=0.02),
    "swaying": lambda picture, stage: aim(picture, 1.5 * math.sin(stage.seconds), down=0.02 * math.cos(stage.seconds)),
    "bus stop": lambda picture, stage: van(picture, stage, 0.9) if stage.seconds % 120 < 30 else picture,
    "crowd": crowd,
    "refocusing": lambda picture, stage: defocus(picture, stage) if stage.seconds % 70 < 8 else picture,
    "recompressed": recompressed,
    "one after another": lambda picture, stage: shown(picture, stage, 35),
}
OTHER_THINGS = "next thing", "one after another"
"""Ordinary only where the picture may change."""


def daylight(picture: Array, stage: Stage, night: str = "lamps") -> Array:
    """`seconds` count from noon. Clouds pass and shadows turn. The night is `dim`, or has `lamps` or `infrared`."""
    sun = math.cos(2 * math.pi * stage.seconds / DAY)
    light = min(1, max(0, sun * 4 + 0.6)) ** 2
    clear = min(1, max(0, 0.5 + 2 * math.sin(stage.seconds / 700) * math.sin(stage.seconds / 2900)))
    if night == "infrared" and light < 0.25:
        return blur(infrared(picture, stage), 0.001)
    lit = shadows(blend(picture, picture.mean(), 0.25 * (1 - clear)), stage, 1 / (12 * HOUR), 0.55 * clear * light)
    lit *= colour(1 - 0.2 * (1 - light), 1, 1) * (0.06 + light * (0.7 + 0.3 * clear))
    if night == "lamps" and light < 0.2:
        lamps = spot(picture, 0.45, 0.3, 0.2) + spot(picture, 0.6, 0.8, 0.15)
        lit += picture * lamps * colour(0.4, 0.8, 1)
    return lit


SLOW_FAULTS: dict[str, Callable[[Array, Stage, float], Array]] = {
    "mud": mud,
    "haze": haze,
    "defocus": defocus,
    "sag": lambda picture, stage, strength: aim(picture, down=0.25 * strength),
    "twist": lambda picture, stage, strength: aim(picture, 30 * strength),
}


def worsening(fault: str | None, seconds: float, night: str, picture: Array, stage: Stage) -> Array:
    """Days and nights under a clock, with a fault that takes `seconds` to reach its full strength."""
    picture = daylight(picture, stage, night)
    if fault:
        light = float(picture.mean()) / 100  # dirt is lit as the scene is
        picture = light * SLOW_FAULTS[fault](picture / light, stage, stage.ramp(seconds))
    return stamp(picture, stage)


def yard(seed: int, width: int = 192, height: int = 144) -> Array:
    """A made-up place: rough ground, with things of all sizes and colours on it."""
    rng, shape = np.random.default_rng(seed), (height, width, 3)
    picture = np.zeros(shape, np.float32) + colour(70, 110, 90)
    for _ in range(width * height // 250):
        middle, sides = rng.random(2) * (width, height), 3 + 45 * rng.random(2) ** 3
        corners = cv2.boxPoints((middle.tolist(), sides.tolist(), 180 * rng.random())).astype(np.int32)
        cv2.fillConvexPoly(picture, corners, (rng.uniform(40, 190) + rng.normal(0, 20, 3)).tolist())
    return np.asarray(
        picture * cv2.GaussianBlur(rng.normal(1, 0.2, shape[:2]).astype(np.float32), (3, 3), 0)[..., None]
    )
