import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from processes import PATIENCE_SECONDS, wait_until

from sightcheck.export import specimens
from sightcheck.export.doctor.comparisons import TOLERANCE, distance
from sightcheck.export.registry import exporter_for
from sightcheck.runtime.backends.base import IMAGES
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.backends.camera_batch import CameraBatch
from sightcheck.runtime.backends.cores import Cores
from sightcheck.runtime.backends.onnx_cpu import CpuBackend
from sightcheck.runtime.backends.profiles import Profile
from sightcheck.runtime.backends.scheduler import Scheduler
from sightcheck.runtime.backends.start import missing_parts, start_backend
from sightcheck.runtime.common.threads import FairSemaphore
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.live_source import LiveSource
from sightcheck.runtime.frames.resize import Framing
from sightcheck.runtime.frames.stillness import Stillness
from sightcheck.runtime.service.turns import infer_newest

PICTURES = specimens.pictures(16, specimens.SIZE)
PROFILE = Profile(batch_pixels=16 * PICTURES[0].size // 3)


class Gated(CpuBackend):
    """It notes the size of each batch, and runs it only while `gate` is set."""

    def __init__(self):
        graph, post = exporter_for("segmentation").specimen()
        super().__init__(graph, Cores(), post, PROFILE)
        self.gate, self.bound, self.ran, self.error = threading.Event(), [], [], None
        self.gate.set()

    def _inference(self, tensors):
        step = super()._inference(tensors)
        self.bound.append(size := len(tensors[IMAGES]))

        def infer():
            self.ran.append(size)
            assert self.gate.wait(PATIENCE_SECONDS)
            if self.error:
                raise self.error
            step()

        return infer


def results(batch, images):
    batch.infer([Frame(image, 0, "") for image in images])
    return batch.backend.without_scratch(batch.outputs, batch.processed)


def agree(ours, expected):
    (outputs, processed), (wanted, wanted_processed) = ours, expected
    return distance((outputs[1:], processed), (wanted[1:], wanted_processed)) <= TOLERANCE


def test_what_waits_for_a_worker_shares_a_batch_and_nothing_waits_for_a_silent_camera():
    scheduler, alone = Scheduler(backend := Gated(), cameras=6), Batch(Gated(), 1)
    backend.gate.clear()
    with ThreadPoolExecutor(5) as pool:
        answers = [pool.submit(results, CameraBatch(scheduler, None, None), PICTURES[:1])]
        wait_until(lambda: backend.ran)
        answers += [pool.submit(results, CameraBatch(scheduler, None, None), [each]) for each in PICTURES[1:5]]
        wait_until(lambda: len(scheduler._waiting) == 4)
        backend.gate.set()
    assert backend.ran == [1, 4]
    assert all(agree(answer.result(), results(alone, [each])) for answer, each in zip(answers, PICTURES, strict=False))


def test_in_an_overload_a_camera_waits_before_it_chooses_its_frame_unless_it_is_still():
    scheduler, source = Scheduler(Gated(), cameras=2), LiveSource("0")
    batch = CameraBatch(scheduler, None, Stillness())
    session = SimpleNamespace(model=SimpleNamespace(batch=batch), trigger=None, crop=None, tags={})

    def inferred(*times):
        source._keep(Frame(PICTURES[0], times[0], ""))
        turn = pool.submit(infer_newest, source, session, 0)
        for time in times[1:]:
            wait_until(lambda: scheduler.places.waiting)
            source._keep(Frame(PICTURES[0], time, ""))
            scheduler.places.__exit__()
        return [frame.time for frame in turn.result(PATIENCE_SECONDS).frames]

    with ThreadPoolExecutor(1) as pool:
        scheduler.places.free = 0
        assert (inferred(0, 0.2), inferred(0.3), batch.still) == ([0.2], [0.3], 1)
        scheduler.places.free = 0
        assert inferred(0.4) == [0.4]


def test_places_go_to_cameras_in_the_order_in_which_they_asked():
    places, served = FairSemaphore(1), []

    def camera(number):
        with places:
            served.append(number)

    with ThreadPoolExecutor(5) as pool:
        with places:
            for number in range(5):
                pool.submit(camera, number)
                wait_until(lambda number=number: len(places.waiting) > number)
        camera("latecomer")
    assert (served, places.free) == ([*range(5), "latecomer"], 1)


def test_any_number_of_pictures_runs_in_a_few_sizes_of_batch():
    batch, plain = CameraBatch(Scheduler(backend := Gated(), cameras=64), None, None), Batch(Gated(), 16)
    for count, sizes in {2: [1, 1], 4: [4], 9: [4, 4, 1], 16: [16]}.items():
        backend.ran.clear()
        assert agree(results(batch, PICTURES[:count]), results(plain, PICTURES[:count]))
        assert backend.ran == sizes
    assert backend.bound == [16, 4, 1]


def test_a_lone_camera_binds_one_frame():
    assert Scheduler(backend := Gated(), cameras=1).size == 1
    assert backend.bound == [1]


@pytest.mark.parametrize("cameras", [1, 2])
def test_an_error_reaches_the_camera_and_costs_no_worker(cameras):
    batch = CameraBatch(Scheduler(backend := Gated(), cameras), None, None)
    backend.error = RuntimeError("out of memory")
    with pytest.raises(RuntimeError, match="out of memory"):
        results(batch, PICTURES[:1])
    backend.error = None
    assert agree(results(batch, PICTURES[:1]), results(Batch(backend, 1), PICTURES[:1]))


def check_own_rows(name, task):
    """Each camera's frames have their own shape, and so their own part of a letterbox."""
    (graph, post), framing = exporter_for(task).specimen(), Framing("letterbox")
    scheduler = Scheduler(start_backend(name, graph, Cores(3), post, PROFILE).framed(framing), cameras=4)
    cpu = CpuBackend(graph, Cores(), post).framed(framing)

    def camera(number):
        batch, own = CameraBatch(scheduler, None, None), PICTURES[3 * number :, 4 * number :]
        parts = [own[:3], own[1:2], own[:2]]
        answers = [results(batch, part) for part in parts]
        return all(agree(answer, results(Batch(cpu, 3), part)) for answer, part in zip(answers, parts, strict=True))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(camera, range(4)))


@pytest.mark.parametrize("task", ["segmentation", "detection"])
def test_each_camera_gets_its_own_rows_to_keep(task):
    check_own_rows("cpu", task)


def test_each_camera_gets_its_own_rows_from_openvino():
    if missing := missing_parts("openvino"):
        pytest.skip(f"not installed: {', '.join(missing)}")
    check_own_rows("openvino", "segmentation")


@pytest.mark.slow
def test_each_camera_gets_its_own_rows_from_a_gpu(device):
    check_own_rows(device, "segmentation")


def test_still_frames_repeat_the_row_before_them_and_are_not_inferred():
    batch, plain = CameraBatch(Scheduler(backend := Gated(), cameras=2), None, Stillness()), Batch(Gated(), 6)
    for numbers, still in ([0, 0, 1], 1), ([1, 2, 2, 2, 3], 3), ([3, 3], 2), ([3], 1), ([4], 0), ([4], 1):
        backend.ran.clear()
        assert agree(results(batch, PICTURES[numbers]), results(plain, PICTURES[numbers]))
        assert (batch.still, sum(backend.ran)) == (still, len(numbers) - still)
    assert batch.infer([Frame(None, 0, "")]).still == 0


def test_a_model_that_is_let_go_is_freed_with_its_workers_and_without_the_collector():
    before = set(threading.enumerate())
    gc.disable()
    try:
        graph, post = exporter_for("segmentation").specimen()
        batch = CameraBatch(Scheduler(CpuBackend(graph, Cores(2), post), cameras=2), None, Stillness())
        results(batch, PICTURES[:1])
        backend, workers = weakref.ref(batch.backend), set(threading.enumerate()) - before
        del batch
        wait_until(lambda: backend() is None and not any(worker.is_alive() for worker in workers))
        assert workers
    finally:
        gc.enable()


def test_cameras_use_nearly_every_core_and_no_more():
    assert [Cores.among(cameras, 16) for cameras in (1, 3, 4, 9, 64)] == [(1, 16), (2, 8), (4, 4), (8, 2), (16, 1)]
    for cores in range(1, 65):
        for cameras in range(1, 65):
            workers, threads = Cores.among(cameras, cores)
            assert workers <= cameras and 0.8 * cores <= workers * threads + 1 and workers * threads <= cores


def test_onnx_runtime_gets_threads_for_every_worker():
    graph, post = exporter_for("segmentation").specimen()
    pool = CpuBackend(graph, Cores(4, 4), post)._session.get_session_options().intra_op_num_threads - 1
    assert pool + 4 == 16
