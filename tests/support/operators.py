"""An operator who invites a labeller, and that labeller, in Chromium."""

import cv2
import numpy as np
from browser import hurry
from playwright.sync_api import expect


def invite(page, home):
    hurry(page)
    page.goto(f"{home}audits")
    page.click("text=Add a labeller")
    page.fill("[name=name]", "Simulated")
    page.keyboard.press("Enter")
    return page.input_value("dialog input")


def label(page, link, count, keys_for):
    """`keys_for` takes the image and the points, as the page got them."""
    got = []
    page.on("response", got.append)
    page.goto(link)
    for done in range(count):
        page.wait_for_selector("#desk[aria-busy=false]")
        task, image = (next(r for r in reversed(got) if r.url.endswith(end)) for end in ("/tasks", "/image"))
        file = page.request.get(image.url, headers=image.request.headers).body()
        pixels = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR)
        page.keyboard.type(keys_for(pixels, task.json()["task"]["points"]))
        page.wait_for_selector(f"#count:text-is('{done + 1} done')")
    expect(page.locator("#message")).to_contain_text("No frames are waiting")
