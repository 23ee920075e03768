"""The view alone, as a detector has it, on made-up places."""

from functools import partial

import av
import cv2
import numpy as np
import pytest
import view_events as events
from view_events import DAY, HOUR, Stage, photograph, yard

from sightcheck.demo import scenes
from sightcheck.runtime.frames.dwell import Dwell
from sightcheck.runtime.frames.video_picture import VideoPicture, picture_of, whole
from sightcheck.runtime.frames.view.opinion import Opinion
from sightcheck.runtime.frames.view.pattern import Pattern, Thumbnail
from sightcheck.runtime.frames.view.pose import search
from sightcheck.runtime.frames.view.watch import ViewWatch
from sightcheck.runtime.service.snapshot import restore, take_snapshot

pytestmark = pytest.mark.slow

YARD, ELSEWHERE, STREET = yard(0), yard(1), yard(2, width=3000)
CAUSES = {
    "covered": ["mud", "cloth", "tape", "paper"],
    "moved": ["panned", "zoomed", "elsewhere"],
    "turned": ["on its side", "upside down"],
    "mirrored": ["mirrored"],
    "defocused": ["defocus", "shudder"],
    "veiled": ["haze", "growing haze", "low sun"],
    "light": ["lamps off"],
}


class Camera:
    def __init__(self, every=6):
        self.watch, self.every, self.now, self.changes = ViewWatch(picture_may_change=False), every, 0, [""]

    def film(self, seconds, event=events.ORDINARY["nothing"], picture=YARD):
        """Returns the cause of the fault by then."""
        for passed in np.arange(0, seconds, self.every).tolist():
            self.now += self.every
            self.watch.look(Thumbnail.of(photograph(event(picture, Stage(passed, 0, (), [ELSEWHERE])))), self.now)
            self.changes += [self.watch.fault.cause] * (self.watch.fault.cause != self.changes[-1])
        return self.watch.fault.cause

    def drive(self, seconds, start):
        """Along the street, and then it stands for four minutes."""

        def passing(_, stage):
            left = start + round(30 * min(stage.seconds, seconds))
            return STREET[:, left : left + 192]

        return self.film(seconds + 240, passing)


@pytest.fixture
def camera():
    (camera := Camera()).film(60)
    return camera


@pytest.mark.parametrize(("harm", "cause"), [(harm, cause) for cause, harms in CAUSES.items() for harm in harms])
def test_a_harm_is_named_within_two_minutes_and_clears_when_mended(camera, harm, cause):
    began = camera.now
    assert camera.film(120, (events.HARMS | events.HARMS_LEFT_OUT)[harm]) == cause
    assert began < camera.watch.fault.onset < began + 40
    assert camera.film(48) == ""
    assert camera.changes == ["", cause, ""]


@pytest.mark.parametrize("name", sorted({*events.ORDINARY, *events.ORDINARY_LEFT_OUT} - set(events.OTHER_THINGS)))
def test_ordinary_life_is_no_fault(camera, name):
    camera.film(180, (events.ORDINARY | events.ORDINARY_LEFT_OUT)[name])
    assert camera.changes == [""]


@pytest.mark.parametrize("harm", ["elsewhere", "mud"])
def test_a_fault_is_not_learnt_in_weeks_until_it_is_accepted(camera, harm):
    camera.film(120, events.HARMS[harm])
    camera.every = 8 * HOUR
    assert camera.film(20 * DAY, events.HARMS[harm])
    camera.watch.accept()
    camera.every = 6
    assert camera.film(120, events.HARMS[harm]) == ""
    assert camera.film(120, events.HARMS["upside down"]) != ""


@pytest.mark.parametrize("night", ["dim", "lamps", "infrared"])
@pytest.mark.parametrize(("every", "days", "start"), [(500, 1, 0), (500, 1, 11 * HOUR), (17_000, 12, 0)])
def test_days_and_nights_are_no_fault_at_any_pace(night, every, days, start):
    camera = Camera(every)
    camera.film(days * DAY, lambda picture, stage: events.daylight(picture, Stage(start + stage.seconds), night))
    assert camera.changes == [""]
    assert camera.film(30 * every, events.HARMS["elsewhere"]) == "moved"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("mud", "covered"), ("haze", "veiled"), ("defocus", "defocused"), ("sag", "moved"), ("twist", "turned")],
)
def test_a_fault_that_grows_over_days_is_named_once(camera, fault, cause):
    camera.every = 1500
    camera.film(4 * DAY, lambda picture, stage: events.worsening(fault, 4 * DAY, "infrared", picture, stage))
    assert camera.changes == ["", cause]


def test_a_place_may_change_bit_by_bit_until_nothing_is_as_it_was(camera):
    def rebuilt(picture, stage):
        return events.blend(picture, ELSEWHERE, 1.0 * (events.places(picture.shape)[1] < stage.ramp(2 * HOUR)))

    camera.every = 60
    camera.film(3 * HOUR, rebuilt)
    assert camera.changes == [""]


def test_a_small_cover_counts_where_things_pass():
    def people(picture, stage):
        picture = picture.copy()
        for left in stage.fleeting.integers(0, 180, 4):
            picture[20:44, left : left + 10] = 10
        return picture

    def causes(down):
        (camera := Camera()).film(300, people)
        strip = (0.15 - abs(events.places(YARD.shape)[0] - down)) * 40
        return camera.film(120, lambda picture, stage: events.blend(people(picture, stage), (20, 30, 120), strip))

    assert (causes(0.22), causes(0.8)) == ("covered", "")


def test_a_vehicle_loses_no_view_at_a_light_or_overnight():
    camera = Camera(every=2)
    camera.drive(0, start=0)  # it was switched on in a car park
    camera.drive(70, start=0)
    camera.drive(6, start=2100)
    camera.every = HOUR
    camera.film(14 * HOUR, lambda picture, stage: 0.01 * picture)
    camera.every = 2
    camera.drive(8, start=2400)
    assert camera.changes == [""]
    assert camera.film(120, events.HARMS["paper"]) == "covered"


def test_a_vehicle_whose_lens_is_taped_is_covered():
    camera = Camera(every=2)
    camera.film(40, lambda _, stage: STREET[:, round(30 * stage.seconds) :][:, :192])
    assert camera.film(100, events.HARMS["tape"]) == "covered"


def dangling(picture, stage):
    return events.aim(picture, stage.fleeting.uniform(45, 95), across=stage.fleeting.uniform(-0.2, 0.2), down=0.3)


def test_a_camera_that_has_stood_for_an_hour_may_not_start_to_move(camera):
    camera.every = 10
    camera.film(HOUR)
    assert camera.film(180, dangling) == "moved"


@pytest.mark.parametrize("every", [2, 6])
def test_a_camera_that_swings_in_its_first_hour_is_no_vehicle(every):
    def swinging(_, stage):
        return STREET[:, 500 + round(60 * np.sin(stage.fleeting.uniform(0, 2 * np.pi))) :][:, :192]

    (camera := Camera(every)).film(60)
    assert camera.film(150, swinging) == "moved"


def test_a_vehicle_that_creeps_comes_back_to_no_picture():
    (camera := Camera(every=2)).film(60, picture=STREET[:, :192])
    camera.film(150, lambda _, stage: STREET[:, round(3 * stage.seconds) :][:, :192])
    assert camera.changes == [""]


def test_a_vehicle_may_leave_a_motorway_that_has_looked_alike_for_an_hour():
    def motorway(picture, stage):
        left = stage.fleeting.integers(2800)
        return events.blend(picture, STREET[:, left : left + 192], 1.0 * (events.places(picture.shape)[1] < 0.4))

    (camera := Camera(every=10)).film(60)
    camera.film(1.2 * HOUR, motorway)
    camera.every = 2
    assert camera.drive(80, start=0) == ""


def test_a_vehicle_that_has_stood_for_a_week_may_not_start_to_move():
    (camera := Camera(every=2)).drive(30, start=0)
    camera.every = 6 * HOUR
    camera.film(8 * DAY, picture=STREET[:, 900:1092])
    camera.every = 2
    assert camera.drive(62, start=900) == "moved"


def test_a_camera_that_is_handled_before_it_is_turned_away_is_no_vehicle(camera):
    camera.film(36, dangling)
    assert camera.film(120, events.HARMS["elsewhere"]) == "moved"


def hoarding(picture, stage, share=0.65):
    return events.blend(picture, ELSEWHERE, 1.0 * (events.places(picture.shape)[1] < share))


def test_a_patterned_thing_before_most_of_the_view_covers_it_in_any_light(camera):
    assert camera.film(120, partial(hoarding, share=0.35)) == camera.film(600) == ""
    assert camera.film(120, hoarding) == "covered"
    assert camera.film(120, lambda picture, stage: 0.5 * hoarding(picture, stage)) == "covered"
    assert camera.film(48) == ""


def test_a_picture_whose_last_good_row_is_repeated_is_a_fault(camera):
    assert camera.film(120, lambda picture, stage: picture[np.minimum(np.arange(len(picture)), 60)])


@pytest.mark.parametrize("harm", ["cloth", "defocus"])
def test_night_mends_no_lens(camera, harm):
    cause = camera.film(120, events.HARMS[harm])
    for light in 0.3, 0.08, 0.02, 0.08, 0.3:
        camera.film(60, lambda picture, stage, light=light: light * events.HARMS[harm](picture, stage))
    assert camera.changes == ["", cause]
    assert camera.film(48, lambda picture, stage: 0.35 * picture) == ""


def test_a_camera_that_starts_covered_is_in_trouble_unless_its_view_is_plain():
    camera = Camera()
    assert camera.film(90, events.HARMS["paper"]) == "covered"
    camera.watch.accept()
    assert camera.film(120, events.HARMS["paper"]) == ""


def test_the_view_is_kept_at_another_size_and_in_a_snapshot(camera):
    restore(watch := ViewWatch(picture_may_change=False), take_snapshot(camera.watch))
    camera.watch = watch
    assert camera.film(120, picture=YARD.repeat(4, 0).repeat(4, 1)) == ""
    assert camera.film(120, events.HARMS["mirrored"]) == "mirrored"
    picture = watch.usual.picture()
    assert picture.shape == (144, 192, 3)
    assert abs(picture - events.fitted(YARD, picture)).mean() < 6


def test_a_large_video_frame_is_not_coloured_whole_for_its_thumbnail(monkeypatch):
    frame = av.VideoFrame.from_ndarray(cv2.resize(photograph(YARD), (1280, 720)), format="bgr24")
    picture = picture_of(frame.reformat(format="yuv420p"))[100:700, 200:1200]
    expected = Thumbnail.of(whole(picture))
    monkeypatch.delattr(VideoPicture, "whole")
    thumbnail = Thumbnail.of(picture)
    assert thumbnail.aspect == expected.aspect
    assert cv2.absdiff(thumbnail.pixels, expected.pixels).mean() < 2


def judged(watch, start, seconds, event, opinion):
    """As a classifier has the view. Returns the cause of the fault by then."""
    for passed in range(0, seconds, 6):
        watch.look(Thumbnail.of(photograph(event(YARD, Stage(passed)))), start + passed, opinion)
    return watch.fault.cause


USUAL = Opinion("good", 0.95, 0.85, 0.1, 1, chance=0.5)


@pytest.mark.parametrize(("harm", "probability"), [("paper", 0.75), ("cloth", 0.55)])
def test_a_cover_is_found_although_a_guess_among_two_classes_is_often_right(harm, probability):
    judged(watch := ViewWatch(picture_may_change=True), 0, 120, events.ORDINARY["nothing"], USUAL)
    assert judged(watch, 120, 120, events.HARMS[harm], USUAL._replace(probability=probability)) == "covered"


def test_a_new_model_does_not_learn_the_fault_that_the_last_one_found():
    judged(watch := ViewWatch(picture_may_change=True), 0, 120, events.ORDINARY["nothing"], USUAL)
    wrong = USUAL._replace(answer="defect", probability=0.85)
    assert judged(watch, 120, 120, events.HARMS["panned"], wrong) == "moved"
    watch.change_model(picture_may_change=True)
    assert judged(watch, 240, 300, events.HARMS["panned"], wrong) == "moved"
    assert judged(watch, 540, 120, events.ORDINARY["nothing"], wrong._replace(answer="renamed")) == ""


def test_a_new_model_does_not_learn_a_fault_that_is_still_growing():
    judged(watch := ViewWatch(picture_may_change=True), 0, 120, events.ORDINARY["nothing"], USUAL)
    usual = watch.usual.picture()
    for start in 120, 180:
        assert judged(watch, start, 60, partial(events.mud, strength=0.6), USUAL) == ""
        watch.change_model(picture_may_change=True)
    assert np.array_equal(watch.usual.picture(), usual)


@pytest.mark.parametrize("seed", range(8))
def test_the_search_finds_any_turn(seed):
    rng, place = np.random.default_rng(seed), yard(seed)
    degrees, mirrored = rng.uniform(20, 340) - 180 * (seed % 2), bool(seed & 2)
    turned = events.aim(place[:, ::-1] if mirrored else place, degrees)
    usual, now = (Pattern(Thumbnail.of(photograph(each)).pixels).edges for each in (place, turned))
    pose = search(now, usual, 4 / 3)
    assert (pose.mirrored, (pose.degrees + degrees + 180) % 360 - 180) == (mirrored, pytest.approx(0, abs=3))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(4))
def test_any_pictures_at_any_times_can_be_looked_at_and_stored(seed):
    rng, watch, now = np.random.default_rng(seed), ViewWatch(picture_may_change=bool(seed % 2)), 0.0
    for _ in range(12):
        shape = *rng.choice([1, 2, 17, 300], 2), 3
        kinds = np.zeros(shape), np.full(shape, 255), rng.integers(0, 256, shape), events.fitted(YARD, np.zeros(shape))
        picture = photograph(kinds[rng.integers(4)], 0)[:, ::-1]
        for _ in range(12):
            now += rng.choice([-50, 0, 10, 10, 10, 1e6]).item()
            opinion = Opinion(str(rng.integers(2)), rng.random(), 0.8, 3 * rng.random(), 1)
            watch.look(Thumbnail.of(picture), now, opinion if rng.random() < 0.8 else None)
        restore(ViewWatch(picture_may_change=False), take_snapshot(watch))


def test_a_fault_that_comes_and_goes_does_not_flap():
    rng, dwell, causes = np.random.default_rng(0), Dwell(), []
    for look in range(2000):
        dwell.add(rng.choice(["covered", "veiled", None], p=[0.6, 0.25, 0.15]), 2 * look, 2)
        causes.append(dwell.cause)
    assert len(set(causes[200:])) == 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("harm", ["upside down", "mirrored", "haze", "tape"])
def test_large_things_that_keep_passing_excuse_no_fault(seed, harm):
    watch = ViewWatch(picture_may_change=False)
    for second, scene in enumerate(scenes.video(170, seed)):
        if second % 6 == 0:
            picture = scene.image if second < 50 else events.HARMS[harm](scene.image.astype(np.float32), Stage(60))
            watch.look(Thumbnail.of(photograph(picture)), second)
    assert watch.fault.cause and watch.fault.onset > 50


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("pixels", "cause"), [(0.7, ""), (3, "defocused"), (4, "defocused")])
def test_noise_over_a_plain_floor_does_not_pass_for_a_sharp_picture(seed, pixels, cause):
    cv2.setRNGSeed(seed)
    watch = ViewWatch(picture_may_change=False)
    for second, scene in list(enumerate(scenes.video(170, seed)))[::6]:
        picture = scene.image.astype(np.float32)
        watch.look(
            Thumbnail.of(photograph(cv2.GaussianBlur(picture, (0, 0), pixels) if second > 50 else picture)), second
        )
    assert watch.fault.cause == cause
