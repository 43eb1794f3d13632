"""The built-in network's maps, views and weights. test_real_models.py tries it on footage."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file
from scipy.special import logit

from orveil import InputError
from orveil.core import boxes, skeleton
from orveil.core.labels import PRESENT, unknown_points
from orveil.models import backbone, catalogue, preprocess, selection
from orveil.models.builtin import channels, multiscale, postprocess, targets
from orveil.models.builtin.annotations import HEADS, Annotations, ObjectLabels
from orveil.models.builtin.multiscale import BuiltInDetector
from orveil.models.builtin.network import BuiltInNetwork
from orveil.models.builtin.postprocess import FACE, HEAD, PERSON, fuse_detections
from orveil.runners import loading

SIZE, UNCHANGED = (280, 280), np.eye(2, 3)


def person(x, y, side, head_shows=True):
    head = boxes.from_centres(np.array([x, y]), side)
    points = unknown_points(1)
    points[0, skeleton.HEAD_CENTRE] = x, y, PRESENT
    points[0, skeleton.EYES] = (x + side / 5, y, PRESENT), (x - side / 5, y, PRESENT)
    points[0, skeleton.WRISTS[0]] = x + side, y + 3 * side, PRESENT
    heads = ObjectLabels.from_boxes(head, points=points, face=boxes.scale(head, 0.7))
    body = head + side * np.array([-1, 0, 1, 4])
    return Annotations(
        heads if head_shows else ObjectLabels.from_boxes(),
        ObjectLabels.from_boxes(body, points=points),
    )


def together(*people):
    heads, bodies = (
        sum((vars(one)[n] for one in people), ObjectLabels.from_boxes())
        for n in ("heads", "people")
    )
    return Annotations(heads, bodies)


def perfect(labels, matrix=UNCHANGED, size=SIZE):
    """The maps of a network that has learned these labels."""
    fine, coarse = (maps[..., 0, :] for maps in targets.build_targets(labels, matrix, size))
    chances = channels.FACE_SCORE, channels.HEAD_POINT_SCORES, channels.HEATMAPS
    for maps, own in ((fine, chances), (coarse, [channels.PERSON_POINT_SCORES])):
        for channel in (channels.SCORE, *own):
            maps[..., channel] = logit(maps[..., channel].clip(1e-3, 1 - 1e-3))
    return fine, coarse


@given(st.floats(70, 200), st.floats(25, 60), st.floats(12, 40))
def test_what_is_taught_is_read_back(x, y, side):
    labels = person(x, y, side)
    found = fuse_detections(postprocess.decode_maps(*perfect(labels)))
    assert found.kind.tolist() == [HEAD, FACE, PERSON]
    np.testing.assert_allclose(
        found.box, [*labels.heads.box, *labels.heads.face, *labels.people.box], atol=0.1
    )
    body, true = found[2], labels.people.points[0]
    np.testing.assert_allclose(body.head, labels.heads.box[0], atol=0.1)
    np.testing.assert_allclose(body.points[skeleton.EYES], true[skeleton.EYES], atol=0.1)
    np.testing.assert_allclose(body.points[skeleton.WRISTS[0]], true[skeleton.WRISTS[0]], atol=2)


def test_two_heads_that_touch_stay_two_and_each_has_one_owner():
    labels = together(person(100, 40, 24), person(124, 40, 24), person(112, 62, 30, False))
    found = fuse_detections(
        postprocess.decode_maps(*perfect(Annotations(labels.heads, labels.people[[0, 2]])))
    )
    assert sorted(boxes.centres(found.of_kind(HEAD).box)[:, 0].round()) == [100, 124]
    owned = found.of_kind(PERSON).head[found.of_kind(PERSON).head_score > 0]
    assert len(np.unique(owned, axis=0)) == len(owned)


@pytest.mark.parametrize(
    ("score", "side", "widened"), [(0.5, 20, True), (0.2, 20, False), (0.5, 60, False)]
)
def test_small_head_with_no_peak_of_its_own_widens_its_neighbour(score, side, widened):
    labels = person(101.5, 59.5, side)  # in the middle of a cell
    fine, coarse = perfect(labels)
    fine[8, 15, channels.SCORE] = logit(score)
    fine[8, 15, channels.BOX] = 0.7 - 7 / side, 0, *np.log([side / 7] * 2)
    head, face, body = fuse_detections(postprocess.decode_maps(fine, coarse))
    [alone] = labels.heads.box
    np.testing.assert_allclose([head.head, face.head, body.head], [alone] * 3, atol=0.1)
    np.testing.assert_allclose(head.box - alone, (0, 0, 0.55 * side * widened, 0), atol=0.1)


@given(st.integers(0, 1000), st.floats(-6, 2))
def test_widened_box_holds_its_head_whatever_the_maps(seed, bias):
    random = np.random.default_rng(seed)
    fine = random.normal(size=(12, 16, channels.NUM_FINE))
    fine[..., channels.SCORE] += bias
    coarse = np.full((6, 8, channels.NUM_COARSE), -9.0)
    heads = fuse_detections(postprocess.decode_maps(fine, coarse)).of_kind(HEAD)
    assert (heads.box[:, :2] <= heads.head[:, :2]).all()
    assert (heads.box[:, 2:] >= heads.head[:, 2:]).all()


def test_mirroring_swaps_left_and_right():
    mirror = np.array([[-1.0, 0, 280], [0, 1, 0]])
    points = (
        fuse_detections(postprocess.decode_maps(*perfect(person(100, 40, 24), mirror)))
        .of_kind(PERSON)
        .points[0]
    )
    assert (points[skeleton.WRISTS, 2] > 0.5).tolist() == [False, True]


def test_loss_punishes_a_false_head_except_where_heads_are_unknown():
    def loss(labels, false):
        fine, coarse = (torch.tensor(maps)[None] for maps in perfect(labels))
        fine[0, 35, 35, channels.SCORE] += 12 * false
        wanted = [
            torch.tensor(maps)[None] for maps in targets.build_targets(labels, UNCHANGED, SIZE)
        ]
        return float(targets.compute_losses((fine, coarse), wanted)[0])

    labels = person(100, 40, 24)
    unknown = labels.with_unknown(np.array([220, 220, 280, 280]), HEADS)
    assert loss(labels, True) > loss(labels, False) + 1
    assert loss(unknown, True) == pytest.approx(loss(unknown, False))


def white_squares(pictures):
    """A network that takes the white in each picture for a head."""
    maps = []
    for rgb in pictures:
        rows, columns = np.nonzero(rgb.min(axis=-1) > 190)
        box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] if len(rows) else []
        maps.append(perfect(Annotations(ObjectLabels.from_boxes(box)), size=rgb.shape[1::-1]))
    return list(map(np.stack, zip(*maps, strict=True)))


def test_batch_of_frames_of_any_sizes_gives_each_its_own_heads():
    frames = [np.full((h, w, 3), 60, np.uint8) for w, h in ((640, 360), (200, 500), (640, 360))]
    true = np.array([[100, 100, 140, 140], [50, 300, 170, 420], [500, 200, 530, 230]])
    for rgb, (x1, y1, x2, y2) in zip(frames, true, strict=True):
        rgb[y1:y2, x1:x2] = 255
    frames[2][:, :200] = 0  # a black bar, which is left out
    found = BuiltInDetector(white_squares)(frames)
    np.testing.assert_allclose([one.of_kind(HEAD).box[0] for one in found], true, atol=2)


@pytest.mark.parametrize(("side", "passes"), [(40, 2), (120, 3)])
def test_only_a_large_head_costs_a_pass_at_the_middle_scale(side, passes):
    rgb, shapes = np.full((378, 672, 3), 60, np.uint8), []
    rgb[100 : 100 + side, 300 : 300 + side] = 255
    [found] = BuiltInDetector(lambda batch: shapes.append(batch.shape) or white_squares(batch))(
        [rgb]
    )
    np.testing.assert_allclose(
        found.of_kind(HEAD).box, [[300, 100, 300 + side, 100 + side]], atol=3
    )
    assert len(shapes) == passes


def test_finer_search_finds_a_head_that_the_first_pass_cannot():
    rgb, detector = np.full((1080, 1920, 3), 60, np.uint8), BuiltInDetector(white_squares)
    rgb[800:812, 1500:1512] = 255
    assert not len(detector([rgb])[0])
    np.testing.assert_allclose(
        detector.heads(rgb, 10, None, True).box, [[1500, 800, 1512, 812]], atol=2
    )


@given(st.integers(1, 400))
def test_tiles_overlap_and_leave_nothing_out(patches):
    starts, ends = np.array(list(multiscale._tile_spans(patches * 14))).T
    assert (starts[0], ends[-1]) == (0, patches * 14)
    assert (ends[:-1] - starts[1:] >= 56).all()
    assert (ends - starts).max() <= 49 * 14


@given(st.integers(1, 1200), st.integers(1, 1200), st.booleans())
def test_windows_of_attention_hold_each_token_once(width, height, shifted):
    columns, rows = (preprocess.ceil_to_grid(side) // preprocess.PATCH for side in (width, height))
    assert columns * preprocess.PATCH >= width
    tokens = torch.arange(1.0 + rows * columns)[None, :, None].expand(2, -1, backbone.EMBED_DIM)
    windows = backbone._WindowPartition(rows, columns, shifted, torch.device("cpu"))
    assert torch.equal(windows.join(windows.split(tokens)), tokens)


def test_verify_searches_with_weights_of_its_own():
    searcher, coverer = (
        loading.verifier_loader("cpu")().located["heads"],
        selection.select_models(None, None)["heads"],
    )
    theirs, ours = load_file(searcher.path), load_file(coverer.path)
    assert searcher.model == catalogue.VERIFIER
    kernels = [name for name, values in theirs.items() if values.ndim > 1]
    alike = [np.corrcoef(theirs[n].ravel(), ours[n].ravel())[0, 1] for n in kernels]
    assert np.abs(alike).max() < 0.2


def test_weights_that_lack_a_part_are_refused(tmp_path):
    located = selection.select_models(None, None)
    weights = load_file(located["heads"].path)
    del weights["decoder.fine.bias"]
    save_file(weights, path := tmp_path / "network.safetensors")
    with pytest.raises(InputError, match="not the weights"):
        BuiltInNetwork.load(path, located["features"].path, "cpu")
