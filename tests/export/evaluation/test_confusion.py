from collections import Counter

import numpy as np
from sklearn.metrics import confusion_matrix

from sightcheck.export.evaluation.confusion import PART, tabulate_confusion

NAMES = [f"class {number}" for number in range(1000)]


def test_a_few_classes_are_all_shown():
    labels, predicted = np.random.default_rng(0).choice([2, 5, 900], (2, 100))
    table = tabulate_confusion(Counter(zip(labels, predicted, strict=True)), NAMES)
    assert [row.name for row in table.rows] == ["class 2", "class 5", "class 900"]
    assert [row.counts for row in table.rows] == confusion_matrix(labels, predicted).tolist()


def test_of_a_thousand_classes_the_most_confused_are_shown():
    labels = np.arange(1000).repeat(5)
    predicted = np.where(labels == 700, 3, labels)
    predicted[::50] = 999
    table = tabulate_confusion(Counter(zip(labels, predicted, strict=True)), NAMES)
    assert (len(table.rows), table.classes, table.commonest[0]) == (PART, 1000, ("class 700", "class 3", 4))
    assert table.rows[0][:2] == ("class 700", 5) and table.rows[0].counts[:2] == [0, 4]
