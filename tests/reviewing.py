"""A reviewer who uses the page's routes, with no browser."""

import time
from types import SimpleNamespace

from fakes import FakeModels
from starlette.testclient import TestClient

from orveil.review import routes, server
from orveil.review.server import AuthMiddleware

ADDRESS, TOKEN = "http://127.0.0.1:8000", "secret"


def blind_from(start, end):
    """Models that see nothing in this span."""

    def score(time):
        return 0 if start <= time <= end else 0.9

    return FakeModels(body=score, head=score, close=score)


def app_of(work, models=FakeModels):
    return AuthMiddleware(routes.create_app(server.open_recordings(work), models), TOKEN)


class Reviewer:
    def __init__(self, work, models=FakeModels):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        self.client = TestClient(app_of(work, models), ADDRESS, headers=headers)
        self.recording = 0

    def _answer(self, response):
        if response.is_error:
            raise PermissionError(response.json()["error"])
        return response.json()

    def get(self, path="", **query):
        path = path if path.startswith("/api") else f"/api/recordings/{self.recording}{path}"
        return self._answer(self.client.get(path, params=query))

    def post(self, path, **body):
        return self._answer(self.client.post(f"/api/recordings/{self.recording}{path}", json=body))

    def do(self, what, **body):
        return SimpleNamespace(**self.post("/edits", do=what, **{"camera": 0, **body})["edit"])

    def covers(self, time, camera=0):
        frames = self.get(f"/cameras/{camera}/covers", second=int(time))["frames"]
        return min(frames, key=lambda frame: abs(frame["time"] - time))["covers"]

    def job(self, name):
        self.post(f"/{name}")
        while (status := self.get("/api/job"))["running"]:
            time.sleep(0.02)
        assert status["error"] is None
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
