"""How long the page of `lenet explore` takes to follow the pen, measured in headless Chromium.

    python benchmarks/explorer.py [RUN]

An update is timed from the oldest pen move that it shows to the end of the frame that paints it,
so the time includes waiting for the update before it.
"""

import math
import shutil
import statistics
import subprocess
import sys
import time

from playwright.sync_api import Browser, Page, Playwright, sync_playwright

DIGITS = 10
MOVES_PER_SECOND = 60

FLAGS = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--disable-gpu",  # with no GPU to be had, Chromium would emulate one, and slowly
]
RECORD = """() => {
    window.latencies = [];
    performance.measure = (name, { start }) =>
        requestAnimationFrame(() => setTimeout(() => latencies.push(performance.now() - start)));
}"""

# The two arcs of a 3, as shares of the pad's side.
THREE = [
    *((0.48 + 0.20 * math.sin(i / 5), 0.33 - 0.16 * math.cos(i / 5)) for i in range(-6, 16)),
    *((0.48 + 0.23 * math.sin(i / 5), 0.67 - 0.18 * math.cos(i / 5)) for i in range(22)),
]


def launch(playwright: Playwright) -> Browser:
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


def settle(page: Page) -> None:
    page.wait_for_selector("main[aria-busy=true]", state="detached")


def draw(page: Page, points: list[tuple[float, float]], pause: float = 0.0) -> None:
    """One stroke, with at least `pause` seconds from one move to the next."""
    pad = page.locator("#pad").bounding_box()
    assert pad is not None
    for i, (x, y) in enumerate(points):
        due = time.perf_counter() + pause
        page.mouse.move(pad["x"] + x * pad["width"], pad["y"] + y * pad["height"])
        if i == 0:
            page.mouse.down()
        time.sleep(max(0, due - time.perf_counter()))
    page.mouse.up()
    settle(page)


def measure(address: str) -> list[float]:
    with sync_playwright() as playwright:
        page = launch(playwright).new_page(viewport={"width": 1920, "height": 1080})
        page.goto(address)
        page.get_by_text("Test sample 0").wait_for()
        page.evaluate(RECORD)
        for _ in range(DIGITS):
            draw(page, THREE, pause=1 / MOVES_PER_SECOND)
            page.click("#clear")
        return page.evaluate("latencies")


def main() -> None:
    command = [sys.executable, "-m", "lenet", "explore", "--port", "0", "--no-browser"]
    with subprocess.Popen([*command, *sys.argv[1:]], stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout is not None
        try:
            latencies = measure(server.stdout.readline().strip())
        finally:
            server.terminate()
    median, high = statistics.median(latencies), statistics.quantiles(latencies, n=20)[-1]
    print(
        f"{len(latencies)} updates: median {median:.0f} ms, 95th percentile {high:.0f} ms, "
        f"slowest {max(latencies):.0f} ms"
    )


if __name__ == "__main__":
    main()
