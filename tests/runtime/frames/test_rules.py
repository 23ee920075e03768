import numpy as np
import pytest

from sightcheck.api import SightcheckError
from sightcheck.runtime.frames.frame import Frame
from sightcheck.runtime.frames.rules import AllowedClasses, read_rules

TEXT = (
    '[limits]\nmin_brightness = 0.1\n\n[allowed.road]\nmotorway = ["100", 120]\n[allowed.lane]\n1 = ["100", "stop"]\n'
)
CLASSES = ["100", "120", "stop"]


def rules_from(tmp_path, content):
    (tmp_path / "rules.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_rules(tmp_path / "rules.toml")


def test_every_tag_narrows_the_classes_and_a_missing_one_abstains(tmp_path):
    tags = [{}, {"road": "motorway"}, {"road": "motorway", "lane": 1}, {"road": "town"}, {"weather": "rain"}]
    allowed = np.zeros((5, 3), bool)
    AllowedClasses(rules_from(tmp_path, TEXT), CLASSES).fill(allowed, [Frame(None, 0, "", own) for own in tags])
    assert allowed.tolist() == [[1, 1, 1], [1, 1, 0], [1, 0, 0], [1, 1, 1], [1, 1, 1]]


def test_a_file_from_windows_reads_the_same(tmp_path):
    assert rules_from(tmp_path, TEXT.replace("\n", "\r\n").encode("utf-8-sig")) == rules_from(tmp_path, TEXT)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[limits]\nmin_brightnes = 0.1", "limits.min_brightnes"),
        ("[limits]\nmin_brightness = 40", "limits.min_brightness.*less than or equal to 1"),
        ("[limits]\nmin_brightness = nan", "limits.min_brightness"),
        ("[limits]\nmin_brightness = 0.6\nmax_brightness = 0.4", "below its maximum"),
        ('[allowed]\nroad = ["100"]', "allowed.road"),
        ("[limits\n", "not valid TOML.*line 1"),
        ("a = " + "[" * 5000, "not valid TOML"),
        (TEXT.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, content, message):
    with pytest.raises(SightcheckError, match=message):
        rules_from(tmp_path, content)


def test_a_misspelt_class_is_refused(tmp_path):
    with pytest.raises(SightcheckError, match="'stop', which is no class"):
        AllowedClasses(rules_from(tmp_path, TEXT), ["100", "120", "Stop"])


def test_garbled_files_are_read_or_refused_but_never_crash(tmp_path):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(300):
        content = np.frombuffer(TEXT.encode(), np.uint8).copy()
        content[rng.integers(len(content), size=2)] = rng.integers(9, 130, 2)
        try:
            rules_from(tmp_path, content.tobytes())
        except SightcheckError:
            refused += 1
    assert 100 < refused < 300
