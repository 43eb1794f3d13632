"""Text, end to end with the real detector. Heads are found by a stand-in."""

import cv2
import numpy as np
import pytest
from contents import verify
from fakes import FakeModels, near, read_video, run, write_video
from PIL import Image

from orveil.core.tables import COVER_SCORE
from orveil.models.content.loading import ContentModels
from orveil.models.runtime.calibration import draw_image

pytestmark = pytest.mark.slow

MAGENTA, WHITE = (255, 0, 255), (255, 255, 255)
ROOM = cv2.GaussianBlur(draw_image(480, 480, 1) // 4 + 30, (0, 0), 3)


@pytest.fixture(scope="module")
def content():
    return ContentModels("cpu")


def written(number):
    """A running clock, a name that moves, and one that shows for half a second."""
    lines = [
        (f"2024-03-17   09:41:{17 + number}", (4, 16)),
        ("Ingrid Okafor", (30 + 9 * number, 200)),
    ]
    rgb = ROOM.copy()
    for text, at in lines + [("Lindqvist", (300, 400))] * (4 <= number < 9):
        cv2.putText(rgb, text, at, cv2.FONT_HERSHEY_SIMPLEX, 0.55, WHITE, 1, cv2.LINE_AA)
    return rgb


def test_verify_warns_of_text_until_it_is_hidden_and_no_string_is_stored(tmp_path, out, content):
    frames, work = [written(number) for number in range(12)], out.with_suffix(".work")
    source = write_video(tmp_path / "cam.mp4", frames, 10)
    run([source], out, content=content)
    assert verify(work, content, FakeModels()).text["cam"]

    run([source], out, content=content, hide="text", color="#ff00ff")
    fills = [near(rgb, MAGENTA) for rgb in read_video(out / "cam.mp4")[1]]
    for rgb, fill in zip(frames, fills, strict=True):
        assert fill[rgb.min(axis=-1) > 130].all()
        assert fill.mean() < 0.12
        assert cv2.connectedComponents(fill[:60].view(np.uint8))[0] == 2  # the clock is one cover
    verdict = verify(work, content, FakeModels())
    assert (verdict.faults, verdict.found, verdict.text) == ([], {"cam": []}, {})

    for path in (one for folder in (out, work) for one in folder.rglob("*") if one.is_file()):
        if path.suffix == ".npz":
            with np.load(path) as tables:
                assert all(column.dtype.kind in "biuf" for column in tables.values())
        assert not any(word in path.read_bytes() for word in (b"Okafor", b"Lindqvist", b"09:41:17"))


def test_stills_are_covered_whichever_way_up(tmp_path, out, content):
    pictures = {turns: np.rot90(written(5), turns) for turns in range(4)}
    for turns, rgb in pictures.items():
        Image.fromarray(rgb).save(tmp_path / f"{turns}.png")
    Image.fromarray(ROOM).save(tmp_path / "empty.png")
    sources = sorted(tmp_path.glob("*.png"))
    run(sources, out, stills=True, content=content, hide="text", color="#ff00ff")
    for turns, rgb in pictures.items():
        assert near(np.array(Image.open(out / f"{turns}.png")), MAGENTA)[
            rgb.min(axis=-1) > 130
        ].all()
    assert np.array_equal(Image.open(out / "empty.png"), ROOM)


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (900, 2), (33, 47)])
def test_the_detector_takes_a_picture_of_any_size(content, size):
    found, scores = content["text"](np.zeros((*size, 3), np.uint8))
    assert (found.shape, scores.shape) == ((0, 4), (0,))


def test_a_ticker_is_covered_from_side_to_side_even_where_it_cannot_be_made_out(content):
    rgb = ROOM.copy()
    rgb[:, 330:] = WHITE
    cv2.putText(
        rgb, "Ingrid Okafor 1.2.1960 +++ " * 4, (-9, 99), cv2.FONT_HERSHEY_SIMPLEX, 0.4, WHITE
    )
    [box], _ = content["text"](rgb)
    assert (box[0], box[2]) == (0, 480)


def test_a_row_of_keys_is_left_clear_beside_a_name(content):
    rgb = ROOM.copy()
    for left in range(60, 200, 14):
        cv2.rectangle(rgb, (left, 300), (left + 9, 314), WHITE, -1)
    cv2.putText(rgb, "Okafor", (60, 100), cv2.FONT_HERSHEY_SIMPLEX, 0.6, WHITE, 1, cv2.LINE_AA)
    assert any(line.centre[1] > 290 for line in content["text"]._propose(rgb))
    found, scores = content["text"](rgb)
    assert [box[1] < 100 < box[3] for box in found[scores >= COVER_SCORE]] == [True]
