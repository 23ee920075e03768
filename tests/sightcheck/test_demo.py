import re

from fashion import sightcheck

from sightcheck.demo import data_files
from sightcheck.demo.show import CONDITIONS


def test_the_demo_follows_the_truth_down_and_up():
    output = sightcheck("demo", check=True).stdout
    rows = re.findall(r"([\d.]+)% +(\d+)% to (\d+)% +([\d.]+)% +(stable|shifted)", output)
    assert len(rows) == len(CONDITIONS)
    assert sum(float(low) <= float(truth) <= float(high) for _, low, high, truth, _ in rows) >= len(rows) - 1
    assert [row[-1] for row in rows] == ["stable", "shifted", "shifted", "stable", "shifted", "shifted", "stable"]
    assert "ALARM" in output


def test_the_demos_data_stays_under_three_megabytes():
    assert sum(path.stat().st_size for path in data_files.FOLDER.iterdir()) < 3e6
