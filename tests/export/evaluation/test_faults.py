from pathlib import Path

import numpy as np

from sightcheck.export.dataset import Dataset
from sightcheck.export.evaluation.faults import typical_sample
from sightcheck.export.evaluation.marking import ImageMark


def test_the_sample_is_as_hard_as_its_set_and_keeps_its_order():
    paths = [Path(f"{row}.png") for row in range(91)]
    dataset = Dataset("set", Path(), paths, np.arange(91))
    marks = {path: ImageMark(int(row % 10 > 0), 1, "") for row, path in enumerate(paths)}
    assert sum(marks[path].errors for path in dataset.thinned(10).paths) == 10
    sample = typical_sample(dataset, marks, 10)
    assert sum(marks[path].errors for path in sample.paths) == 1
    assert sample.labels.tolist() == sorted(set(sample.labels.tolist()))
    assert typical_sample(dataset, {}, 200).paths == paths
