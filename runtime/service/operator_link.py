"""What a camera shows its operator, and does at their request. Its own options decide what may leave it."""

from collections.abc import Sequence

from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.delivery.request_desk import RequestDesk
from sightcheck.runtime.messages.requests import AUDITS_AT_ONCE, CameraRequest, Outcome
from sightcheck.runtime.outputs.audit_sampler import Sampler
from sightcheck.runtime.outputs.photographer import Photographer
from sightcheck.runtime.session.reporter import Reporter
from sightcheck.runtime.tasks.frame_result import FrameResult


class OperatorLink:
    def __init__(
        self, reporter: Reporter, desk: RequestDesk | None, photographer: Photographer | None, sampler: Sampler | None
    ) -> None:
        self._reporter, self._desk, self._photographer, self._sampler = reporter, desk, photographer, sampler

    def see(self, batch: Batch | None, results: Sequence[FrameResult]) -> None:
        if self._photographer and batch:
            self._photographer.see(batch.taken, results, self._reporter.session.stream.bundle.task.has_estimate)

    def turn(self) -> None:
        """For each turn of the frame loop, after its report."""
        trouble = self._reporter.told_trouble
        if trouble and self._photographer and self._photographer.owes_pictures(trouble):
            self._photographer.show_trouble(trouble, self._reporter.session.usual_view())
        if self._desk:
            self._desk.answer(self._obey)

    def _obey(self, request: CameraRequest) -> Outcome:
        if request.kind == "picture":
            return self._photographer.show_now() if self._photographer else "not allowed"
        if request.kind == "audits":
            return self._sampler.draw_now(AUDITS_AT_ONCE) if self._sampler else "not allowed"
        view_id = self._reporter.session.stream.trouble.view_id
        if view_id is None or round(view_id, 4) != request.view_id:  # as reports give it
            return "outdated"
        self._reporter.session.accept_view()
        return "done"
