"""How well a box that a reviewer draws stays on its face, in `terrace/crowded`.

Labelled faces are chained through time by overlap. A box is drawn on the middle one of each chain
of a second or more, and tracked both ways as the review page does it.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from orveil.core import boxes
from orveil.core.images import resize
from orveil.core.settings import TimingSettings
from orveil.io.media import inputs
from orveil.io.media.footage import open_footage
from orveil.review.cover_edits import TRACKED_BOX_SCALE
from orveil.tracking import template_tracker

FPS, LABELLED_EVERY = 25, 3
SAME_FACE = 0.3  # IoU
HEAD = 1.7  # the drawn box, in sizes of the face
HIDDEN_FROM = 0.9  # of a face's box

Chain = dict[int, np.ndarray]  # by frame


def chains(labels: dict[str, list[list[float]]]) -> list[Chain]:
    found: list[Chain] = []
    for frame in sorted(map(int, labels)):
        before = frame - LABELLED_EVERY
        going = [chain for chain in found if before in chain]
        for face in np.reshape([face[:4] for face in labels[str(frame)]], (-1, 4)):
            own = [c for c in going if boxes.iou(c[before][None], face[None])[0, 0] >= SAME_FACE]
            if len(own) == 1 and frame not in own[0]:
                own[0][frame] = face
            else:
                found.append({frame: face})
    return [chain for chain in found if max(chain) - min(chain) >= FPS]


def outcomes(chain: Chain, frames: list[np.ndarray]) -> Iterator[str]:
    middle = list(chain)[len(chain) // 2]
    drawn = boxes.scale(chain[middle], HEAD)
    scale, path = template_tracker.working_scale(drawn), {}
    for numbers in (range(middle, max(chain) + 1), range(middle, min(chain) - 1, -1)):
        size = np.multiply(frames[0].shape[1::-1], scale).round().astype(int)
        pictures = ((n / FPS, resize(frames[n], *size)) for n in numbers)
        path |= {
            time: box / scale for time, box in template_tracker.track_box(drawn * scale, pictures)
        }
    times = sorted(path)
    for frame, face in chain.items():
        if frame != middle:
            sides = np.transpose([path[time] for time in times])
            box = np.array([np.interp(frame / FPS, times, side) for side in sides])
            if not times[0] <= frame / FPS <= times[-1]:
                yield "after the box had stopped"
            else:
                yield "hidden" if _hides(box, face) else "beside the box"
            if _hides(drawn, face):
                yield "hidden by a box that stays put"
            yield "faces"


def _hides(box: np.ndarray, face: np.ndarray) -> bool:
    cover = boxes.scale(box, TRACKED_BOX_SCALE)
    return boxes.ioa(face[None], cover[None])[0, 0] >= HIDDEN_FROM


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    folder, counts = parser.parse_args().data / "terrace/crowded", Counter()
    labels = json.loads((folder / "faces.json").read_text())
    for camera in inputs.load_cameras(sorted(folder.glob("*.mp4")), TimingSettings()):
        frames = [frame.rgb() for frame in open_footage(camera).frames()]
        for chain in chains(labels[camera.name]):
            counts.update(["boxes", *outcomes(chain, frames)])
    drawn, faces = counts.pop("boxes"), counts.pop("faces")
    print(f"{drawn} boxes, and {faces} labelled faces in other frames:")
    for outcome, count in counts.most_common():
        print(f"{count / faces:6.1%} {outcome}")


if __name__ == "__main__":
    main()
