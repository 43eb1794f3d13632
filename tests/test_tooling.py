"""The scorer behind the figures, and training."""

import cv2
import numpy as np
import pytest
import torch
from fakes import drawn, write_video

from benchmarks import scoring
from orveil.core import skeleton
from orveil.core.labels import PRESENT, UNKNOWN
from orveil.io.media import pictures
from orveil.models import catalogue, hub
from orveil.models.builtin.annotations import HEADS, Annotations, ObjectLabels
from orveil.models.builtin.network import BuiltInNetwork
from training import datasets, fit, head_fit, packing
from training.samples import Samples


def test_scorer_counts_the_ellipse_in_each_face_and_the_masked_share(tmp_path):
    rgb = np.zeros((100, 100, 3), np.uint8)
    rgb[:50] = (255, 0, 255)
    pictures.write(tmp_path / "a.png", rgb)
    faces = [[10, 10, 30, 30], [40, 40, 60, 60], [70, 70, 90, 90]]
    score = scoring.score({"a": {"0": faces}}, tmp_path)
    assert (score.shares.tolist(), score.hidden, score.masked) == ([1, 0.5, 0], 1, 0.5)
    assert scoring.score({"a": {"0": faces}}, tmp_path, (0.3, 0.5)).hidden == 2
    with pytest.raises(ValueError, match="lacks frame 1"):
        scoring.score({"a": {"1": faces}}, tmp_path)


def test_flicker_counts_a_blink_and_not_a_cover_that_sways(tmp_path):
    def video(name, left):
        frames = np.zeros((20, 64, 96, 3), np.uint8)
        for number, rgb in enumerate(frames):
            if (x := left(number)) is not None:
                rgb[16:48, x : x + 32] = (255, 0, 255)
        return write_video(tmp_path / name, list(frames), fps=10)

    assert scoring.flicker(video("sway.mp4", lambda n: 20 + 2 * (n % 2))) == 0
    blink = video("blink.mp4", lambda n: None if n == 9 else 20)
    assert scoring.flicker(blink) == pytest.approx(1, abs=0.05)
    assert scoring.limbs({"blink": [[30, 30], [5, 5], [500, 500], [90, 9]]}, tmp_path) == 0.25


def test_body_with_no_labelled_head_is_not_taught_as_having_none():
    bodies = np.array([[0.0, 0, 40, 120], [100, 0, 140, 120]])
    heads = Annotations(ObjectLabels.from_boxes([[10, 0, 30, 20]]))
    labels = packing.completed(heads, 0, bodies, np.ones(2))
    assert labels.people.points[:, skeleton.HEAD_CENTRE, 2].tolist() == [PRESENT, UNKNOWN]
    unknown = labels.unknown[labels.unknown[:, 4].astype(int) & HEADS > 0, :4]
    assert unknown.tolist() == bodies[1:].tolist()


def test_training_takes_steps_and_goes_on_from_its_checkpoint(tmp_path):
    jpeg = cv2.imencode(".jpg", drawn((160, 40)))[1].tobytes()
    labels = Annotations(
        ObjectLabels.from_boxes([[151, 31, 169, 49]]),
        ObjectLabels.from_boxes([[145, 31, 175, 140]]),
    )
    picture = packing.Picture("drawn", jpeg, labels, [])
    samples = Samples({read.__name__: [picture] for read in datasets.SHARES})
    base, steps = hub.locate(catalogue.DINOV2), []
    for seconds in (0.5, 0.01):  # the second job's time is up already
        job = fit.Job(tmp_path / "net.checkpoint", seconds, "cpu", 1, processes=1, loaders=0)
        untrained = BuiltInNetwork(base, 1)
        first = untrained.decoder.fine.weight.detach().clone()
        fit.fit(untrained, samples, job)
        steps.append(int(torch.load(job.checkpoint)["progress"][1]))
        assert not torch.equal(untrained.decoder.fine.weight, first)
    assert steps[0] == steps[1] > 0
    saved = BuiltInNetwork.load(tmp_path / "net.safetensors", base, "cpu")
    assert torch.allclose(saved.decoder.fine.weight, untrained.decoder.fine.weight, atol=1e-3)


@pytest.mark.parametrize("turn", [1, 1j, -1])
def test_chin_is_derived_below_the_nose_however_the_head_is_turned(turn):
    face = np.array([10j, 10, -10, 24 + 6j, -24 + 6j]) * turn
    points = np.zeros((17, 3))
    points[:5] = np.column_stack([face.real, face.imag, np.full(5, 2)])
    head = head_fit.fit(points)
    assert abs(complex(*head.chin) / turn - 35j) < 4
    assert abs(complex(*head.top) / turn + 37j) < 4
