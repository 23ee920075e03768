import pytest

from sightcheck.api import SightcheckError
from sightcheck.runtime.frames.rules import Rules
from sightcheck.runtime.frames.tags import read_tags

RULES = Rules(allowed={"aisle": {"shoes": [], "café": []}})


def read(folder, content, rules=RULES):
    (folder / "tags.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_tags(folder, [folder / "a.png", folder / "day/b.png", folder / "c.png"], rules)


@pytest.mark.parametrize(
    "text",
    [
        "frame,aisle\na.png,shoes\nday/b.png,café\nc.png,\n",
        "\ufeffFrame;Aisle;\r\na.png;Shoes;\r\n;;\r\nday\\b.png;café;\r\n",
        'Tags, by Ann\n\nnote\taisle\tfile\n"x\ny"\tshoes \t./a.png\n\tcafe\u0301\tb.png',
        'sep=,\n"path", "aisle"\n"a.png", "shoes"\na.png,shoes\nb.png,café\ngone.png,shoes',
    ],
)
def test_a_spreadsheets_forms_read_alike(tmp_path, text):
    assert read(tmp_path, text) == {"a.png": {"aisle": "shoes"}, "day/b.png": {"aisle": "café"}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("frame,isle\na.png,shoes", "no header.*aisle"),
        ("frame,aisle,aisle\na.png,shoes,café", "two columns"),
        ("frame,aisle\nz.png,shoes", "none of the frames .'z.png' in line 2"),
        ("frame,aisle\na.png,shoes\na.png,café", "Line 3.*second aisle"),
        ('frame,aisle\na.png,"shoes\nc.png,shoes\n', "not closed"),
        ("frame,aisle\na.png,café".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused(tmp_path, content, message):
    with pytest.raises(SightcheckError, match=message):
        read(tmp_path, content)


def test_without_rules_the_file_is_not_read(tmp_path):
    assert read(tmp_path, b"\xff", Rules()) == {}


def test_a_value_without_a_rule_is_pointed_out(tmp_path, caplog):
    read(tmp_path, "frame,aisle\na.png,shoe")
    assert "aisle = 'shoe'" in caplog.text


def test_a_videos_frames_go_by_number(tmp_path):
    (tmp_path / "clip.tags.csv").write_text("frame,aisle\n007,shoes\n0.0,café\n", "utf-8")
    assert read_tags(tmp_path / "clip.mp4", [], RULES) == {"7": {"aisle": "shoes"}, "0": {"aisle": "café"}}
