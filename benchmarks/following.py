"""How well a box that a reviewer draws stays on its face, in `terrace/crowded`.

Labelled faces are chained through time by overlap. A box is drawn on the middle one of each chain
of a second or more, and tracked both ways as the review page does it. The labelled bodies tell
whose head it is on. With `--work`, the models' heads help: once all of them, and once without that
person's, as if the models had missed it.
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from orveil.core import boxes
from orveil.core.images import resize
from orveil.core.settings import TimingSettings
from orveil.core.tables import Tracks
from orveil.io.media import inputs
from orveil.io.media.footage import open_footage
from orveil.redaction import cover_tracks
from orveil.review.cover_edits import TRACKED_BOX_SCALE
from orveil.store.work_folder import WorkFolder
from orveil.tracking import head_check, template_tracker

FPS, LABELLED_EVERY = 25, 3
SAME_FACE = 0.3  # IoU
HEAD = 1.7  # the drawn box, in sizes of the face
HIDDEN_FROM = 0.9  # of a face's box
TRACKED_FRAMES = 10 * FPS  # each way
HEAD_SHARE = 0.3  # of a labelled body's height
SLID_FRAMES = FPS  # on someone else for longer than a doubt at the box's end would show

Chain = dict[int, np.ndarray]  # by frame
Steps = list[tuple[float, np.ndarray]]
Places = dict[int, dict[int, np.ndarray]]  # where each person's head may be, by frame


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


def head_places(file: Path) -> Places:
    places: Places = defaultdict(dict)
    for frame, person, x, y, width, height in np.loadtxt(file, delimiter=",", usecols=range(6)):
        box = np.array([x, y - 0.05 * height, x + width, y + HEAD_SHARE * height])
        places[int(frame) - 1][int(person)] = box
    return places


def owners(box: np.ndarray, frame: int, places: Places) -> list[int]:
    """Returns the people whose head `box` may be, the likeliest first."""
    found = {n: p for n, p in places[frame].items() if boxes.contains(p, boxes.centres(box))}
    return sorted(found, key=lambda n: np.linalg.norm(boxes.centres(found[n] - box)))


def by_template(drawn: np.ndarray, numbers: range, frames: list[np.ndarray]) -> Steps:
    scale = template_tracker.working_scale(drawn)
    size = np.multiply(frames[0].shape[1::-1], scale).round().astype(int)
    pictures = ((n / FPS, resize(frames[n], *size)) for n in numbers)
    return [(t, box / scale) for t, box in template_tracker.track_box(drawn * scale, pictures)]


def checked(steps: Steps, numbers: range, heads: Tracks) -> Steps:
    keyframes = dict(heads.groups("frame"))
    found = ((n / FPS, keyframes[n]) for n in numbers if n in keyframes)
    return list(head_check.until_it_slides(steps, found))


def outcomes(chain: Chain, middle: int, steps: Steps) -> Iterator[str]:
    path = dict(sorted(steps, key=lambda step: step[0]))
    times, sides = list(path), np.transpose(list(path.values()))
    for frame, face in chain.items():
        if frame != middle:
            box = np.array([np.interp(frame / FPS, times, side) for side in sides])
            if not times[0] <= frame / FPS <= times[-1]:
                yield "after the box had stopped"
            else:
                yield "hidden" if _hides(box, face) else "beside the box"
            if _hides(boxes.scale(chain[middle], HEAD), face):
                yield "hidden by a box that stays put"
            yield "faces"


def has_slid(steps: Steps, person: int, places: Places) -> bool:
    on = (owners(box, round(time * FPS), places) for time, box in steps)
    return sum(bool(people) and person not in people for people in on) > SLID_FRAMES


def _hides(box: np.ndarray, face: np.ndarray) -> bool:
    cover = boxes.scale(box, TRACKED_BOX_SCALE)
    return boxes.ioa(face[None], cover[None])[0, 0] >= HIDDEN_FROM


def measure(
    chain: Chain, frames: list[np.ndarray], places: Places, heads: Tracks | None
) -> Iterator[tuple[str, list[str]]]:
    middle = list(chain)[len(chain) // 2]
    drawn = boxes.scale(chain[middle], HEAD)
    person = next(iter(owners(drawn, middle, places)), 0)
    first, last = max(middle - TRACKED_FRAMES, 0), min(middle + TRACKED_FRAMES, len(frames) - 1)
    ways = range(middle, last + 1), range(middle, first - 1, -1)
    tracked = [by_template(drawn, numbers, frames) for numbers in ways]
    known = {"The models know no head": Tracks.empty()}
    if heads:
        rows = zip(heads.box, heads.frame.tolist(), strict=True)
        others = [owners(box, frame, places)[:1] != [person] for box, frame in rows]
        known |= {"They miss that head": heads[np.array(others)], "They know it": heads}
    for name, rows in known.items():
        paths = [checked(steps, way, rows) for steps, way in zip(tracked, ways, strict=True)]
        found = ["boxes", *outcomes(chain, middle, paths[0] + paths[1])]
        found += ["slid"] * any(person and has_slid(steps, person, places) for steps in paths)
        yield name, found + ["frames"] * sum(map(len, paths))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--work", type=Path, help="a work folder of terrace/crowded")
    args = parser.parse_args()
    folder, totals = args.data / "terrace/crowded", defaultdict(Counter)
    labels = json.loads((folder / "faces.json").read_text())
    analysed = WorkFolder(args.work).finished_cameras() if args.work else []
    heads = {c.camera.name: Tracks.join(cover_tracks.read_heads(c)) for c in analysed}
    for camera in inputs.load_cameras(sorted(folder.glob("*.mp4")), TimingSettings()):
        frames = [frame.rgb() for frame in open_footage(camera).frames()]
        places = head_places(folder / f"bodies/{camera.name}.txt")
        for chain in chains(labels[camera.name]):
            for name, found in measure(chain, frames, places, heads.get(camera.name)):
                totals[name].update(found)
    for name, counts in totals.items():
        drawn, faces, slid, length = (
            counts.pop(k, 0) for k in ("boxes", "faces", "slid", "frames")
        )
        print(f"{name}: {drawn} boxes, followed for {length / FPS / drawn:.1f} s on average.")
        print(f"{slid} slid to someone else with no doubt. Of {faces} faces in other frames:")
        for outcome, count in counts.most_common():
            print(f"{count / faces:6.1%} {outcome}")


if __name__ == "__main__":
    main()
