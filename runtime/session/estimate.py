"""`estimate`: one report for each recording, over all its frames."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from sightcheck.runtime.backends.batch import infer_all
from sightcheck.runtime.frames.live_source import LiveSource, frames_of, open_source, tell_apart
from sightcheck.runtime.frames.recording import Recording
from sightcheck.runtime.messages.report import Report
from sightcheck.runtime.oracle.counters import DROPPED
from sightcheck.runtime.outputs.frame_log import whole_frame_log
from sightcheck.runtime.outputs.overlay_folder import every_overlay
from sightcheck.runtime.outputs.rolling_folder import require_outside
from sightcheck.runtime.session.loaded_model import LoadedModel
from sightcheck.runtime.session.options import EstimateOptions


def estimate_each(folder: Path, specs: Sequence[str], options: EstimateOptions) -> Iterator[Report]:
    require_outside(options.review, "--review", specs)
    model = LoadedModel.open(folder, options)
    sources = [open_source(spec, rules=model.bundle.manifest.rules) for spec in specs]
    tell_apart({source: number for number, source in enumerate(sources, 1) if isinstance(source, LiveSource)})
    all_frames = [frames_of(source, options.seconds) for source in sources]
    save_overlays, background = every_overlay(options.overlays, model.bundle, specs), model.new_background()
    with ExitStack() as stack:
        stack.callback(model.flush)
        write_frames = stack.enter_context(whole_frame_log(options.frames))
        for source, frames in zip(sources, all_frames, strict=True):
            stream = model.new_stream(None, background)
            for batch in infer_all(model.backend, frames, background):
                if results := stream.observe(batch, options.wants_results):
                    write_frames(source.name, results)
                    save_overlays(source.name, batch.frames, results)
            stream.counters.totals[DROPPED] = 0 if isinstance(source, Recording) else source.dropped
            yield stream.report(source=source.name)
