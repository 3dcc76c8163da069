"""A playback page of two long runs in Chromium, beside one of a tenth as many steps.

The runs differ at the end. The browser is headless, at 1280 by 620 pixels.
"""

import random
import shutil
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks.figures import Figure
from benchmarks.timing import best_of
from benchmarks.workloads import many_tasks, run_of, with_last_request_changed
from spanlock.comparison.options import Options
from spanlock.playback.page import page

_BROWSERS = ("chromium", "chromium-browser", "google-chrome")
_OFFLINE = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
_AT_ONCE = 0.1  # Seconds within which an answer to a key feels immediate.
_QUERY = "revenue_2001"


def figures(folder: Path, quick: bool) -> Iterator[Figure]:
    executable = next(filter(None, map(shutil.which, _BROWSERS)), None)
    if executable is None:
        raise SystemExit("The playback benchmark needs Chromium. Run: apt-get install chromium")
    many, few = (200, 20) if quick else (2000, 200)
    rounds = 1 if quick else 3
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=_OFFLINE)
        tab = browser.new_page(offline=True, viewport={"width": 1280, "height": 620})
        reader = _Reader(tab)
        ours, theirs = (_costs(reader, folder, steps, rounds) for steps in (many, few))
        browser.close()
    for work, cost in ours.items():
        yield Figure(
            work=f"Playback of two runs of {many:,} steps: {work}",
            ours=cost,
            peer=f"{few:,}",
            theirs=theirs[work],
            most={"writing the page": None, "opening it": 1.0}.get(work, _AT_ONCE),
        )


def _costs(reader: "_Reader", folder: Path, steps: int, rounds: int) -> dict[str, float]:
    spans = many_tasks(random.Random(0), steps)
    runs = [run_of(spans), run_of(with_last_request_changed(spans))]
    began = time.process_time()
    (path := folder / f"{steps}.html").write_bytes(page(runs, Options()))
    writing = time.process_time() - began
    works: dict[str, Callable[[], float]] = {
        "opening it": partial(reader.open, path),
        "the next step": reader.step,
        "the slowest key of a search": reader.search,
        "the next hit": reader.next_hit,
    }
    costs = best_of(rounds, *works.values())
    return {"writing the page": writing, **dict(zip(works, costs, strict=True))}


class _Reader:
    """A cost is the CPU time of the page's main thread, up to the frame that shows the result."""

    def __init__(self, tab: Page) -> None:
        self._tab = tab
        self._session = tab.context.new_cdp_session(tab)
        self._session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def open(self, path: Path) -> float:
        self._tab.goto("about:blank")
        self._tab.goto(path.as_uri())
        return self._busy()  # The count starts again with each document.

    def step(self) -> float:
        self._tab.keyboard.press("Home")
        return statistics.median(self._costs(["j"] * 24))

    def search(self) -> float:
        """The first letter has the most hits, and the key that opens the box makes the index."""
        cost = max(self._costs(["/", *_QUERY]))
        assert self._tab.locator(".hit.current").first.inner_text() == _QUERY
        return cost

    def next_hit(self) -> float:
        return statistics.median(self._costs(["Enter"] * 12))

    def _costs(self, keys: Sequence[str]) -> Iterator[float]:
        before = self._busy()
        for key in keys:
            self._tab.keyboard.press(key)
            yield (after := self._busy()) - before
            before = after

    def _busy(self) -> float:
        self._tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        metrics = self._session.send("Performance.getMetrics")["metrics"]
        return float(next(one["value"] for one in metrics if one["name"] == "TaskDuration"))
