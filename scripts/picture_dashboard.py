"""Takes the README's picture, of the fleet page of `demo --serve`.

python scripts/picture_dashboard.py docs/dashboard.png
"""

import argparse
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

AWAITED = ("#trouble .badge.view", "#trouble .badge.alarm", "#trouble .badge.silent", "#trouble img", "#comparisons")
PATIENCE_MILLISECONDS = 180_000


def photograph(address: str, out: Path) -> None:
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        page.set_viewport_size({"width": 1440, "height": 600})
        page.goto(address)
        for selector in AWAITED:
            page.wait_for_selector(selector, timeout=PATIENCE_MILLISECONDS)
        page.reload()
        page.screenshot(path=out, full_page=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    command = [sys.executable, "-c", "import sightcheck.cli; sightcheck.cli.main()", "demo", "--serve"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            photograph(next(found[0] for line in demo.stdout or () if (found := re.search(r"http://\S+", line))), out)
        finally:
            demo.send_signal(signal.SIGINT)


if __name__ == "__main__":
    main()
