"""People who wander through a room, as cameras around it see them."""

import cv2
import numpy as np
from fakes import GOWN, RADIUS, ROOM, SKIN, write_video
from scipy.ndimage import gaussian_filter1d

SIZE = (480, 270)
FPS = 5


def wandering(seconds=50, people=3, seed=0, fps=FPS):
    """(frames, people, 2) places on the floor, in metres."""
    noise = np.random.default_rng(seed).normal(size=(seconds * fps, people, 2))
    paths = gaussian_filter1d(noise, 1.3 * fps, axis=0)
    return 2.5 * np.tanh(0.7 * paths / paths.std())


def seen(places, bearing, pan=0.0):
    """(frames, people, 4) boxes, from a camera 7 m from the middle. `pan`: px, for each frame."""
    along = places @ (np.cos(bearing), np.sin(bearing)) + 7
    across = places @ (-np.sin(bearing), np.cos(bearing))
    scale = 330 / along
    x, feet = SIZE[0] / 2 + across * scale + np.reshape(pan, (-1, 1)), 3.2 * scale + 5
    return np.stack([x - 0.3 * scale, feet - 1.7 * scale, x + 0.3 * scale, feet], axis=-1)


def cameras(places, count=2):
    return {f"cam{n}": seen(places, 1.9 * n) for n in range(count)}


def write_boxes(folder, boxes, scores=None):
    """MOT files with no ids and a pixel of noise. A score of 0 leaves the box out."""
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    for name, box in boxes.items():
        score = (scores or {}).get(name, np.full(box.shape[:2], 0.9))
        box = box + rng.normal(0, 1, box.shape)
        frame = np.indices(score.shape)[0] + 1
        rows = np.dstack(
            [
                frame,
                -np.ones_like(frame),
                box[..., :2],
                np.diff(box.reshape(*score.shape, 2, 2), axis=2)[:, :, 0],
                score,
            ]
        )
        np.savetxt(folder / f"{name}.txt", rows[score > 0], "%g", ",")
    return [folder / f"{name}.txt" for name in boxes]


def write_films(folder, boxes):
    return [
        write_video(
            folder / f"{name}.mp4",
            [_drawn(now) for now in box],
            FPS,
            options={"preset": "ultrafast"},
        )
        for name, box in boxes.items()
    ]


def _drawn(boxes):
    rgb = np.full((SIZE[1], SIZE[0], 3), ROOM, np.uint8)
    boxes = boxes.round().astype(int).tolist()
    for x1, y1, x2, y2 in boxes:
        cv2.rectangle(rgb, (x1, y1 + 2 * RADIUS), (x2, y2), GOWN, -1)
    for x1, y1, x2, _ in boxes:
        cv2.circle(rgb, ((x1 + x2) // 2, y1 + RADIUS), RADIUS, SKIN, -1)
    return rgb


def ids_given(path, boxes):
    """(frames, people): the id that a MOT file gives each true box, or 0 if it lacks the box."""
    rows = np.loadtxt(path, delimiter=",", ndmin=2)
    corners = np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]])
    frame = rows[:, 0].astype(int) - 1
    errors = np.abs(boxes[frame] - corners[:, None]).max(axis=-1)
    close, ids = errors.min(axis=1) < 6, np.zeros(boxes.shape[:2], int)
    ids[frame[close], errors.argmin(axis=1)[close]] = rows[close, 1]
    return ids
