"""A reviewer at the page in real Chromium, and footage for them to look at."""

import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import uvicorn
from fakes import SIZE
from playwright.sync_api import expect
from reviewing import TOKEN, app_of

FPS, FRAMES = 10, 50
PATIENCE = 60_000  # ms, for a busy machine
VIEWPORT = {"width": 1280, "height": 720}
SIGN = (250, 130, 300, 170)

# `verify` searches the output afresh, and the real networks would see nobody in drawn footage.
WITH_FAKES = """
import fakes
from orveil import cli
from orveil.runners import loading
loading.load_models = lambda *_, **__: fakes.FakeModels()
cli.main()
"""

expect.set_options(timeout=PATIENCE)


def head(frame):
    return 60 + 3 * frame, 40


class Reviewer:
    """A server, and a person at its page."""

    def __init__(self, page):
        self.page, self.running = page, ExitStack()
        self.origins, self.asked, self.errors = [], [], []
        page.set_default_timeout(PATIENCE)
        self.listeners = {
            "request": lambda request: self.asked.append(request.url),
            "pageerror": lambda error: self.errors.append(str(error)),
            "console": lambda line: line.type == "error" and self.errors.append(line.text),
        }
        for event, listener in self.listeners.items():
            page.on(event, listener)

    def start_command(self, work):
        words = [sys.executable, "-c", WITH_FAKES, "review", work, "--no-browser"]
        options = {"cwd": Path(__file__).parent, "stdout": subprocess.PIPE, "text": True}
        server = self.running.enter_context(subprocess.Popen(words, **options))
        self.running.callback(server.kill)
        address = server.stdout.readline().strip()
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{32}", address)
        self.visit(address)

    def open(self, work):
        """The same application in this process, which saves seconds."""
        listener = self.running.enter_context(socket.create_server(("127.0.0.1", 0)))
        server = uvicorn.Server(uvicorn.Config(app_of(work), lifespan="off", log_config=None))
        self.running.enter_context(ThreadPoolExecutor(1)).submit(server.run, [listener])
        self.running.callback(setattr, server, "should_exit", True)
        self.visit(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={TOKEN}")

    def visit(self, address):
        self.origins.append(address.partition("?")[0])
        self.page.goto(address)
        self.page.wait_for_selector("body:not([data-mode=opening])")
        if self["#stage"].is_visible():
            self.settle()

    def leave(self):
        """Stops the server, and checks what the page did throughout."""
        stored = self.page.evaluate("localStorage.length + sessionStorage.length")
        for event, listener in self.listeners.items():
            self.page.remove_listener(event, listener)
        self.page.goto("about:blank")
        self.kill()
        assert not stored
        assert not self.errors, self.errors
        assert all(url.startswith((*self.origins, "data:")) for url in self.asked)

    def kill(self):
        self.running.close()

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def press_once_enabled(self, command, key):
        """The same key counts again only when a double press is over."""
        self.page.wait_for_selector(f"[data-command={command}][aria-disabled=false]")
        self.press(key)

    def undo(self):
        self.press_once_enabled("undo", "u")
        self.told("Undone")

    def see_all_parts(self):
        while True:
            expect(self["#accept"]).to_be_enabled()
            if self["#accept"].inner_text().startswith("Accept"):
                return
            self.press("a")

    def accept(self):
        self.see_all_parts()
        self.press("a")
        self.page.wait_for_selector("#saved[data-state=saved]")

    def told(self, words):
        expect(self["#message"]).to_contain_text(words)

    def settle(self):
        """Until what was asked for is on screen."""
        self.page.evaluate("new Promise(requestAnimationFrame)")
        # Checked on every frame, where `expect` would back off for up to a second.
        self["#stage"].wait_for()  # another screen may still be showing
        self.page.wait_for_function("() => document.getElementById('stage').ariaBusy === 'false'")

    def pass_zones(self):
        self.button("Done").click()
        expect(self["#zones-panel"]).to_be_hidden()

    def go(self, frame):
        """Counted from 0, where the page counts from 1."""
        if self["#play"].inner_text().startswith("Pause"):
            self.press("Space")
        self.press("Home")
        self.settle()
        self.press(*["Shift+ArrowRight"] * (frame // FPS))
        self.settle()
        self.press(*["ArrowRight"] * (frame % FPS))
        expect(self[".view[aria-current=true] .frame"]).to_have_text(f"frame {frame + 1}")

    def _on_screen(self, x, y):
        place = self[".view[aria-current=true] canvas"].bounding_box()
        return place["x"] + x / SIZE[0] * place["width"], place["y"] + y / SIZE[1] * place["height"]

    def click(self, x, y):
        self.page.mouse.click(*self._on_screen(x, y))

    def drag(self, x1, y1, x2, y2):
        self.page.mouse.move(*self._on_screen(x1, y1))
        self.page.mouse.down()
        self.page.mouse.move(*self._on_screen(x2, y2), steps=2)
        self.page.mouse.up()

    def on_timeline(self, time):
        """The point in the first camera's lane."""
        x = self.page.evaluate(
            "time => import('/static/timeline/scale.js').then(({scale}) => scale.x(time))", time
        )
        place = self["#timeline"].bounding_box()
        return place["x"] + x, place["y"] + 38

    def drag_span(self, start, end):
        self.page.mouse.move(*self.on_timeline(start))
        self.page.mouse.down()
        self.page.mouse.move(*self.on_timeline(end))
        self.page.mouse.up()

    def start_sample(self, percent):
        self.button("Check frames").click()
        self["#bound input"].fill(str(percent))
        expect(self["#bound-needs"]).to_contain_text("That needs")
        self.press("Enter")
        expect(self["#sample-panel"]).to_be_visible()

    def sees(self, colour, x, y, slack=12):
        """Whether the picture in focus has that colour there."""
        self.settle()
        pixel = self[".view[aria-current=true] canvas"].evaluate(
            """(canvas, [x, y]) => [...canvas.getContext("2d")
                .getImageData(x * canvas.width, y * canvas.height, 1, 1).data]""",
            [x / SIZE[0], y / SIZE[1]],
        )
        return np.abs(np.subtract(pixel[:3], colour)).max() < slack

    def selected(self):
        script = "import('/static/core/state.js').then(({state}) => state.cover.box)"
        return self.page.evaluate(script)

    def finish(self, step):
        self.press("g")
        self.button(step.title()).click()
        expect(self[f"#step-{step}"]).to_have_attribute("data-state", "done")

    def add_zone(self, box, label):
        self.drag(*box)
        self.page.get_by_label("Label of the zone").fill(label)
        self.press("Enter")
        expect(self["#zones"]).to_contain_text(label)

    def cover_head(self, frame):
        self.go(frame)
        x, y = head(frame)
        self.drag(x - 13, y - 13, x + 13, y + 13)
        self.told("Covered a box")

    def allow_errors(self, text):
        self.errors = [error for error in self.errors if text not in error]
