"""Checks a running collector's pages with axe-core, in light and dark, at a phone's width and a desk's.

    npm install --prefix /tmp/axe axe-core
    python scripts/check_pages.py http://127.0.0.1:8000/ /tmp/axe/node_modules/axe-core/axe.min.js

It changes nothing, except that a labeller's link given with --also is handed a task. It fails on any serious fault,
and on a page that is wider than its window.
"""

import argparse
import itertools
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlencode, urljoin

from playwright.sync_api import Page, sync_playwright

from sightcheck.fleet.health import STATES

PAGES = {name: name for name in ("alerts", "audits", "candidates", "versions")} | {"fleet": "./", "error": "device?id="}
WIDTHS = 390, 1280
SERIOUS = "serious", "critical"
OPEN_ALL = "document.querySelectorAll('details').forEach(details => details.open = true)"


def addresses(page: Page, home: str) -> dict[str, str]:
    """The fixed pages, and that of one device in each state."""
    found = dict(PAGES)
    for state in STATES:
        for device in page.request.get(urljoin(home, f"api/devices?limit=1&state={state}")).json()["items"]:
            found[f"device-{state}"] = "device?" + urlencode({"id": device["device"]})
    return {name: urljoin(home, path) for name, path in found.items()}


def faults(page: Page) -> Iterator[tuple[str, str]]:
    """Each with its impact."""
    if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
        yield "serious", "the page scrolls sideways"
    for fault in page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]:
        yield fault["impact"], f"{fault['help']}: {len(fault['nodes'])}, such as {fault['nodes'][0]['html'][:120]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("home", help="the address of a collector without a token")
    parser.add_argument("axe", type=Path, help="axe.min.js")
    parser.add_argument("--also", nargs="*", default=[], help="more addresses, such as a labeller's link")
    parser.add_argument("--screenshots", type=Path, help="a folder for a picture of each page")
    arguments = parser.parse_args()
    serious = 0
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        extra = {f"also-{number}": address for number, address in enumerate(arguments.also, 1)}
        pages = addresses(page, arguments.home) | extra
        for (name, address), width, scheme in itertools.product(pages.items(), WIDTHS, ("light", "dark")):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(color_scheme="dark" if scheme == "dark" else "light")
            page.goto("about:blank")  # or an address with a fragment would not load again
            page.goto(address, wait_until="networkidle")
            if arguments.screenshots:
                page.screenshot(path=arguments.screenshots / f"{name}-{width}-{scheme}.png", full_page=True)
            page.evaluate(OPEN_ALL)
            page.evaluate(arguments.axe.read_text())
            for impact, fault in faults(page):
                print(f"{name}, {width} px, {scheme}: {impact}: {fault}")
                serious += impact in SERIOUS
    print(f"{len(pages)} pages, {serious} serious faults")
    sys.exit(1 if serious else 0)


if __name__ == "__main__":
    main()
