import numpy as np
import pytest
from fashion import stream_split

from sightcheck.demo.data_files import write_class_folders
from sightcheck.export.classification.marker import ClassMarker
from sightcheck.export.evaluation.blind import BlindTrial
from sightcheck.runtime.backends.batch import Batch
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.oracle.monitored_stream import MonitoredStream


def test_an_output_that_is_not_finite_is_wrong_and_spoils_no_figure(full_bundle, tmp_path):
    trial = BlindTrial(full_bundle)
    dataset = ClassMarker.read(trial.bundle, write_class_folders(tmp_path, *stream_split(10)))
    batch = Batch(trial.backend, 10).infer(trial.frames(dataset))
    right = batch.outputs.logits.argmax(1) == dataset.labels

    def mark(spoilt):
        batch.outputs.logits[:spoilt] = np.nan
        marker = ClassMarker(trial.bundle, dataset)
        marker.add(list(range(10)), batch, MonitoredStream(trial.bundle, "cpu", None).observe(batch))
        return marker

    marker = mark(spoilt=4)
    assert marker.marks(None, marker)["accuracy"] == right[4:].sum() / 10
    assert np.isfinite(
        [list(dict(scores).values()) for scores in marker.marks(None, marker)["calibration"].values()]
    ).all()
    assert len(marker.exhibits()["mistakes"]) == (~right[4:]).sum()
    with pytest.raises(SightcheckError, match="not finite"):
        mark(spoilt=10).marks(None, marker)
