"""Recordings, doubts and edits as the page is told of them."""

import hashlib
from collections.abc import Sequence
from heapq import merge
from itertools import islice
from typing import Any

from orveil.core.doubts import WHY
from orveil.core.errors import InputError
from orveil.corrections import store
from orveil.corrections.applying import span_of
from orveil.corrections.marks import Painted
from orveil.media.pictures import as_text
from orveil.pipeline.standing import Raised, Standing
from orveil.review.recording import Recording

_QUEUED = 200

Json = dict[str, Any]


def queue(recordings: Sequence[Recording]) -> Json:
    listed: list[Json] = []
    heads = []
    for place, recording in enumerate(recordings):
        about = {"id": place, "name": recording.name, "open": 0, "total": 0, "pending": False}
        try:
            # `pending` first, so that it is never over before the doubts are all here.
            standing, pending, doubts = recording.standing, recording.pending, recording.doubts
        except (InputError, OSError) as error:  # such as one that is being analysed again
            listed.append(about | {"fault": as_text(str(error))})
            continue
        still = [(name, one) for name, one in doubts.items() if one.open]
        heads.append([_doubt(place, *pair) for pair in still[:_QUEUED]])
        counts = {"open": len(still), "total": len(doubts), "pending": pending}
        listed.append(about | counts | {"signed": bool(_signed_by(standing))})
    return {
        **{count: sum(one[count] for one in listed) for count in ("open", "total")},
        "pending": any(one["pending"] for one in listed),
        "recordings": listed,
        "doubts": list(islice(merge(*heads, key=lambda doubt: -doubt["weight"]), _QUEUED)),
    }


def whole(place: int, recording: Recording, known: str = "") -> Json:
    """Doubts can be megabytes. `known`: the `doubts_key` of those that the page has, or "later"."""
    standing, doubts = recording.standing, recording.doubts
    key = hashlib.sha256("\n".join(doubts).encode()).hexdigest()
    wanted = known not in (key, "later")
    manifest, views, made = standing.work.manifest, standing.views, standing.corrections.edits
    verdict, sample = standing.history.verdict, standing.sample
    checked = "none" if not verdict else "failed" if verdict.faults else "passed"
    return {
        "id": place,
        "name": recording.name,
        "stills": views[0].camera.kind == "picture",
        "region": manifest.look.region,
        "color": manifest.look.color,
        "zones_checked": standing.zones_checked,
        "notices": [*manifest.notices, *standing.notices],
        "cameras": [
            {
                **view.camera.model_dump(include={"name", "width", "height"}),
                **view.timeline.model_dump(include={"seconds", "frames"}),
                **vars(store.clock_of(view)),
            }
            for view in views
        ],
        "doubts": [_doubt(place, *pair) for pair in doubts.items()] if wanted else None,
        "doubts_key": key,
        "closed": [number for number, one in enumerate(doubts.values()) if not one.open],
        "edits": edits(standing, standing.edits),
        "undo": made[-1].summary if made and made[-1].origin != "zones file" else None,
        "status": {
            "render": standing.render,
            "output": standing.output and as_text(str(standing.output)),
            "verify": checked if standing.render == "current" else "none",
            "faults": list(map(as_text, verdict.faults)) if verdict else [],
            "signed_by": _signed_by(standing),
        },
        "sample": {"checked": len(sample.checked), "missed": sample.missed, "bound": sample.bound},
    }


def edits(standing: Standing, wanted: Sequence[store.Edit]) -> list[Json]:
    spans: dict[int, list[Json]] = {edit.id: [] for edit in wanted}
    for camera, plan in enumerate(standing.plans):
        for edit, mark in plan.marks:
            if edit in spans and isinstance(mark, Painted):
                span, last = span_of(mark), plan.view.timeline.seconds
                ends = {"start": max(span.start, 0), "end": min(span.end, last)}
                spans[edit].append({"camera": camera, "mark": mark.mark, **ends})
    return [{"id": edit.id, "summary": edit.summary, "spans": spans[edit.id]} for edit in wanted]


def _doubt(recording: int, name: str, raised: Raised) -> Json:
    about = {"id": name, "recording": recording, "camera": raised.camera, "open": raised.open}
    return {**vars(raised.doubt), **about, "why": WHY[raised.doubt.kind]}


def _signed_by(standing: Standing) -> str | None:
    sign_off = standing.history.sign_off
    return sign_off.by if sign_off and standing.render == "current" else None
