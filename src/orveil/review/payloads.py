"""Builds the JSON that the review page gets on a study, its recordings, doubts and edits."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from orveil.core.corrections import PixelCorrection
from orveil.core.records import DOUBT_REASONS, Doubt, DoubtKind
from orveil.core.tables import Origin, People
from orveil.core.timing import Spans
from orveil.io.media.pictures import escape_surrogates
from orveil.redaction.apply_edits import time_span
from orveil.release import random_sample
from orveil.release.doubt_queue import DoubtGroup
from orveil.release.history import SampleResult
from orveil.release.overview import MAX_DOUBTS
from orveil.release.review_status import ReviewStatus
from orveil.review import open_study, sound, text_offers
from orveil.review.content_edits import TOPICS
from orveil.review.open_study import Entry, OpenStudy
from orveil.review.pictures import Json
from orveil.review.recording import Recording
from orveil.review.reviewers import Reviewers, Tab
from orveil.store import edit_log
from orveil.store.camera_results import CONTENT_STAGES, CameraResults
from orveil.store.frame_lookup import chunks_in_span

_NEAR_SECONDS = 2.0
_USUAL_BOUNDS = 0.05, 0.01, 0.001


def describe_queue(study: OpenStudy, reviewers: Reviewers, tab: Tab) -> Json:
    """Describes each recording, and the heaviest open doubts that no other reviewer holds."""
    entries = study.entries()
    listed = list(map(_describe_entry, entries))
    doubts = open_study.worst_first(entries, reviewers.held_by_others(tab))
    pace, measured = reviewers.pace
    reviewable = [one for one, entry in zip(listed, entries, strict=True) if entry.is_reviewable]
    counts = {key: sum(one[key] for one in reviewable) for key in ("open", "total", "blocking")}
    return {
        **counts,
        "study": study.is_study,
        "name": study.name,
        "reviewer": tab.reviewer,
        "reviewers": reviewers.names,
        "seconds_per_doubt": pace,
        "seconds_left": pace * counts["open"],
        "pace_measured": measured,
        "pending": any(entry.is_pending for entry in entries),
        "sample": describe_sample(open_study.sample_result(entries)),
        "recordings": listed,
        "doubts": [describe_doubt(*pair) for pair in islice(doubts, MAX_DOUBTS)],
    }


def _describe_entry(entry: Entry) -> Json:
    known, member = entry.overview, entry.recording.member
    fields = {"id": entry.index, "name": entry.recording.name, "pending": entry.is_pending}
    if not known:
        fields |= {"open": 0, "total": 0, "blocking": 0, "state": "loading"}
        fault = {"state": member.state_if_unreadable, "fault": entry.fault}
        return fields | fault if entry.fault else fields
    facts = known.facts
    if known.cleared:
        fields["fault"] = f"{entry.recording.name}: it was cleared, so it cannot be reviewed."
    if member.case and member.case.status == "failed":
        fields["note"] = escape_surrogates(f"Its last run failed: {member.case.reason}")
    return {
        **fields,
        **{key: getattr(known, key) for key in ("state", "open", "total", "blocking")},
        **{
            key: getattr(facts, key) for key in ("seconds", "cameras", "stills", "render", "verify")
        },
        "zones_checked": facts.zones_checked == facts.cameras,
        "text_found": facts.text_warnings,
        "signed": bool(facts.sign_off),
        "signed_by": facts.sign_off and facts.sign_off.by,
        "lapsed": facts.lapsed,
    }


def describe_sample(sample: SampleResult) -> Json:
    needed = [{"bound": b, "more": random_sample.frames_needed(sample, b)} for b in _USUAL_BOUNDS]
    return {**vars(sample), "text": random_sample.describe(sample), "needed": needed}


def describe_recording(index: int, recording: Recording, by: str, known: str = "") -> Json:
    """Describes a recording. Doubts can be megabytes, so `known` may leave them out.

    `known` is the `doubts_key` of the doubts that the page already has, or "later".
    """
    _ = recording.overview  # so that no file lags behind what the page says
    status = recording.status
    doubts, look, undo = status.doubts, status.work.manifest.look, status.corrections.last_by(by)
    listed = None
    if known not in (doubts.key, "later"):
        pairs = zip(doubts.groups, doubts.open.tolist(), strict=True)
        listed = [describe_doubt(index, *pair) for pair in pairs]
    return {
        "id": index,
        "name": recording.name,
        "stills": status.stills,
        **look.model_dump(include={"region", "color", "style"}),
        "zones_checked": len(status.zones_unchecked) < len(status.cameras),
        "zones_unchecked": status.zones_unchecked,
        "notices": [*status.work.manifest.notices, *status.notices],
        "cameras": [_describe_camera(status, camera) for camera in range(len(status.cameras))],
        "offers": [
            {"id": name, "camera": camera, "time": offer.time, "box": offer.box}
            for name, (camera, offer) in text_offers.open_offers(status).items()
        ],
        "doubts": listed,
        "doubts_key": doubts.key,
        "closed": np.flatnonzero(~doubts.open).tolist(),
        "edits": describe_edits(status, status.edits),
        "undo": undo.summary if undo and not undo.reports_face else None,
        "undo_id": undo.id if undo and not undo.reports_face else None,
        "status": _describe_status(status),
        "sample": describe_sample(status.answers.sample.result),
    }


def _describe_camera(status: ReviewStatus, camera: int) -> Json:
    results, plan = status.cameras[camera], status.plans[camera]
    is_audible, seconds = sound.is_audible(status, camera), results.timeline.seconds

    def listed(spans: Spans) -> list[list[float]]:
        within = np.clip(np.reshape(spans.overlapping(0, seconds), (-1, 2)), 0, seconds)
        return list(within.round(5).tolist())

    return {
        **results.camera.model_dump(include={"name", "width", "height", "role"}),
        **results.timeline.model_dump(include={"seconds", "frames"}),
        **vars(edit_log.camera_clock(results)),
        "hides": [stage for stage in CONTENT_STAGES if stage in results],
        "sound": is_audible,
        "silences": listed(sound.released_silences(status, camera)) if is_audible else [],
        "outside": listed(plan.outside_body),
    }


def _describe_status(status: ReviewStatus) -> Json:
    verdict, signed = status.history.verdict, status.sign_off
    return {
        "render": status.render,
        "output": status.output and escape_surrogates(str(status.output)),
        "verify": status.verify,
        "faults": list(map(escape_surrogates, verdict.faults)) if verdict else [],
        "signed_by": signed and signed.by,
        "open_when_signed": signed and signed.open_doubts,
        "lapsed": status.checked_history.lapsed,
        "blocking": len(status.doubts.blocking),
    }


def describe_edits(status: ReviewStatus, wanted: Sequence[edit_log.Edit]) -> list[Json]:
    spans: dict[int, list[Json]] = {edit.id: [] for edit in wanted}
    for camera, plan in enumerate(status.plans):
        for edit, correction in plan.corrections:
            if edit in spans and isinstance(correction, PixelCorrection):
                span, last = time_span(correction), plan.results.timeline.seconds
                ends = {"start": max(span.start, 0), "end": min(span.end, last)}
                spans[edit].append({"camera": camera, "mark": correction.mark, **ends})
    return [{"id": e.id, "summary": e.summary, "by": e.by, "spans": spans[e.id]} for e in wanted]


def describe_doubt(recording: int, group: DoubtGroup, is_open: bool = True) -> Json:
    parts = [
        {"camera": camera, "why": DOUBT_REASONS[span.kind], **_span_fields(span)}
        for camera, span in group.parts
    ]
    fields = {"id": group.id, "recording": recording, "open": is_open, "parts": parts}
    lead = {"weight": group.lead.weight, "detail": group.lead.detail, **parts[0]}
    return lead | fields | {"blocking": group.is_blocking}


def _span_fields(span: Doubt) -> Json:
    fields = {key: getattr(span, key) for key in ("kind", "start", "end", "time", "box")}
    return fields | {"topic": TOPICS.get(span.kind, "head")}


def describe_with_others(index: int, recording: Recording, name: str) -> Json:
    """Describes a doubt, with where the other cameras see the person whom one of them misses."""
    group, is_open = recording.find(name)
    described = describe_doubt(index, group, is_open)
    for part, (camera, span) in zip(described["parts"], group.parts, strict=True):
        if span.kind == DoubtKind.SEEN_ELSEWHERE:
            part["others"] = _seen_by_others(recording.status.cameras, camera, span)
    return described


def _seen_by_others(cameras: Sequence[CameraResults], camera: int, span: Doubt) -> list[Json]:
    here = _people_near(cameras[camera], span.time)
    during = (here.time >= span.start) & (here.time <= span.end)
    here = here[during & (here.origin == Origin.PREDICTED) & (here.person > 0)]
    if not len(here := _nearest_in_time(here, span.time)) or not span.box:
        return []
    tops = np.column_stack([here.box[:, 0::2].mean(axis=1), here.box[:, 1]])
    centre = np.reshape(span.box, (2, 2)).mean(axis=0)
    person = here.person[np.linalg.norm(tops - centre, axis=1).argmin()]
    clocks, others = list(map(edit_log.camera_clock, cameras)), []
    for index, results in enumerate(cameras):
        time = float(clocks[camera].to_other(clocks[index], span.time))
        there = _people_near(results, time)
        there = _nearest_in_time(
            there[(there.person == person) & (there.origin != Origin.PREDICTED)], time
        )
        if index != camera and len(there):
            others.append({"camera": index, "time": there.time[0], "box": there.box[0].tolist()})
    return others


def _people_near(results: CameraResults, time: float) -> People:
    chunks = chunks_in_span(results, time - _NEAR_SECONDS, time + _NEAR_SECONDS)
    people = results["people"].read(chunks, "people", People) if "people" in results else None
    return people[np.abs(people.time - time) <= _NEAR_SECONDS] if people else People.empty()


def _nearest_in_time(people: People, time: float) -> People:
    apart = np.abs(people.time - time)
    return people[apart == apart.min(initial=np.inf)]
