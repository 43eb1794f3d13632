"""A reviewer who uses the page's routes, with no browser."""

import time
from types import SimpleNamespace
from urllib.parse import quote

from fakes import FakeContent, FakeModels
from starlette.testclient import TestClient

from orveil.review import routes, server
from orveil.review.server import AuthMiddleware

ADDRESS, TOKEN = "http://127.0.0.1:8000", "secret"


def blind_from(start, end):
    """Models that see nothing in this span."""

    def score(time):
        return 0 if start <= time <= end else 0.9

    return FakeModels(body=score, head=score, close=score)


def blind():
    return FakeModels(0, 0, 0)


def app_of(work, models=FakeModels):
    return AuthMiddleware(
        routes.create_app(server.open_recordings(work), models, FakeContent()), TOKEN
    )


class Reviewer:
    def __init__(self, work, models=FakeModels, name="", beside=None):
        """`beside`: another reviewer, whose server this one shares."""
        headers = {"Authorization": f"Bearer {TOKEN}", "X-Reviewer": quote(name), "X-Session": name}
        app = beside.client.app if beside else app_of(work, models)
        self.client = TestClient(app, ADDRESS, headers=headers)
        self.recording = 0

    def _answer(self, response):
        if response.is_error:
            raise PermissionError(response.json()["error"])
        return response.json()

    def _url(self, path):
        return path if path.startswith("/api") else f"/api/recordings/{self.recording}{path}"

    def get(self, path="", **query):
        return self._answer(self.client.get(self._url(path), params=query))

    def post(self, path, **body):
        return self._answer(self.client.post(self._url(path), json=body))

    def sample(self, missed=False):
        """Answers for the next frame of the study's sample, and returns that frame."""
        drawn = self.get("/api/sample")
        self.recording = drawn["recording"]
        self.do("sample", camera=drawn["camera"], frame=drawn["frame"], missed=missed)
        return drawn

    def do(self, what, **body):
        return SimpleNamespace(**self.post("/edits", do=what, **{"camera": 0, **body})["edit"])

    def covers(self, time, camera=0):
        frames = self.get(f"/cameras/{camera}/covers", second=int(time))["frames"]
        return min(frames, key=lambda frame: abs(frame["time"] - time))["covers"]

    def job(self, name, allowed_error=None):
        self.post(name if name.startswith("/api") else f"/{name}")
        while (status := self.get("/api/job"))["running"]:
            time.sleep(0.02)
        assert status["error"] is None or (allowed_error and allowed_error in status["error"])
        return self.get()["status"]

    def queue(self):
        """Once all doubts are worked out."""
        while (queue := self.get("/api/queue"))["pending"]:
            time.sleep(0.02)
        return queue

    def accept_all(self):
        while doubts := self.queue()["doubts"]:
            self.recording = doubts[0]["recording"]
            self.do("accept", doubt=doubts[0]["id"])
