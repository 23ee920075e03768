import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE = [path for folder in ("kernels", "runtime", "export", "fleet") for path in (ROOT / folder).rglob("*.py")]
SOURCE += [
    *(ROOT / "sightcheck").glob("*.py"),
    *ROOT.glob("sightcheck/commands/*.py"),
    *ROOT.glob("sightcheck/demo/*.py"),
]


def test_no_two_classes_share_a_name():
    nodes = (node for path in SOURCE for node in ast.walk(ast.parse(path.read_text())))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []


def test_a_monitor_leaves_its_host_programs_opencv_log_alone(bundle):
    script = f"""
import cv2, numpy
cv2.utils.logging.setLogLevel(3)
from sightcheck.api import Hub, Monitor
Monitor({str(bundle)!r}).observe(numpy.zeros((9, 9), "uint8"))
print(cv2.utils.logging.getLogLevel())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["3"]
