from dataclasses import replace

import numpy as np
import pytest
from fashion import CLASSES
from graphs import wrap_file
from scipy.special import softmax

from sightcheck.demo import data_files
from sightcheck.export.classification.class_tables import TableFitter
from sightcheck.export.classification.dataset import read_dataset
from sightcheck.export.classification.inference import infer_dataset, infer_metaset
from sightcheck.export.classification.metaset import plan_streams
from sightcheck.export.classification.replay import replay_metaset
from sightcheck.export.fitting.temperature import fit_temperature


@pytest.mark.parametrize("truth", [0.02, 0.7, 40])
def test_the_temperature_that_made_the_labels_is_found(truth):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, (20_000, 6))
    labels = rng.multinomial(1, softmax(logits, axis=1)).argmax(1)
    assert fit_temperature(np.float32(logits * truth), labels) == pytest.approx(truth, rel=0.03)


def test_a_set_without_errors_does_not_give_certainty():
    logits = np.eye(4, dtype=np.float32).repeat(25, axis=0)
    confidence = softmax(logits / fit_temperature(logits, logits.argmax(1)), axis=1).max()
    assert 0.98 < confidence < 0.995


@pytest.mark.slow
def test_cross_fitted_opinions_never_see_the_labels_of_their_fold_or_of_their_edits(calibration):
    graph = wrap_file(data_files.MODEL)
    clean = infer_dataset(graph, read_dataset(calibration, CLASSES).thinned(300), "", print, keep_images=True)
    meta = infer_metaset(graph.backend(), clean, plan_streams(clean.labels, 1e-6, 0.05), print)
    fitter = TableFitter(clean, meta)
    honest = fitter.cross_fitted(without_groups=1)

    # Frames that the first fold's tables must not see are passed off as other images of the same folds.
    groups = np.repeat([stream.groups for stream in meta.streams], [stream.frames for stream in meta.streams])
    rows, first_of_fold = meta.rows.copy(), np.unique(fitter.folds, return_index=True)[1]
    hidden = (fitter.folds[rows] == 0) | (groups & 1 == 1)
    rows[hidden] = first_of_fold[fitter.folds[rows[hidden]]]
    misled = TableFitter(clean, replace(meta, rows=rows)).cross_fitted(1)
    assert np.allclose(misled[0].vote, honest[0].vote, atol=1e-4)
    assert not np.allclose(misled[1].vote, honest[1].vote, atol=1e-2)


@pytest.mark.slow
def test_a_stream_counts_for_no_more_images_than_it_was_made_from(calibration):
    graph = wrap_file(data_files.MODEL)
    clean = infer_dataset(graph, read_dataset(calibration, CLASSES).thinned(100), "", print, keep_images=True)
    varied = replace(plan_streams(clean.labels, 1e-6, 0.05)[0], rows=np.arange(32), repeats=1, families=())
    varied = replace(varied, recipes=[[]] * 32)
    meta = infer_metaset(graph.backend(), clean, [varied, replace(varied, rows=np.arange(32) % 2)], print)
    counts = [stream.effective_frames for stream in replay_metaset(clean, meta, TableFitter(clean, meta), print)]
    assert counts[0] > 16 and counts[1] == 2
