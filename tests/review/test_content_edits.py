"""Sound, text, screens and the endoscope on the review page, in recordings with mixed roles."""

import io
import json
import wave
from fractions import Fraction

import numpy as np
import pytest
from contents import (
    MONITOR,
    NAME,
    PULSE,
    RATE,
    loudness,
    room_video,
    scope_video,
    showing,
    tone,
    video,
    with_patch,
)
from fakes import (
    GLOW,
    INK,
    TISSUE,
    FakeContent,
    FakeModels,
    drawn,
    near,
    read_video,
    run,
    write_video,
)
from reviewing import Reviewer

from orveil.core.corrections import KeepZone
from orveil.core.progress import Progress
from orveil.release import history
from orveil.release.review_status import ReviewStatus
from orveil.review import cvat_import, exporters
from orveil.store import edit_log
from orveil.store.work_folder import WorkFolder

NORTH, LAP, VITALS, SOUTH = range(4)
SECONDS, SPOKEN, OUTSIDE = 3, (0.5, 0.8), (1.5, 2)
BADGE = (146, 32, 158, 48)  # so close to the head that it could be taken for its cover
ALL = {"hide": "text,screens,speech", "keep_audio": True}


def analysed(folder, names, outside=OUTSIDE, **choices):
    folder.mkdir(parents=True)
    films = {
        "north": lambda path: room_video(path, SECONDS, tone(SECONDS, SPOKEN)),
        "lap": lambda path: scope_video(path, SECONDS, outside, tone(SECONDS)),
        "vitals": lambda path: room_video(path, 1),
        "south": lambda path: video(path, [with_patch(drawn((164, 40)), BADGE, INK)] * 20),
    }
    roles = {"lap": "endoscope", "vitals": "screen"}
    sources = [films[name](folder / f"{name}.mp4") for name in names]
    run(sources, folder / "out", roles={n: roles[n] for n in names if n in roles}, **choices)
    return folder / "out.work"


def mixed(folder):
    return analysed(folder, ["north", "lap", "vitals", "south"], **ALL)


def unsure(folder):
    return analysed(folder, ["lap"], (0.8, 2.2), content=FakeContent(score=0.5))


def faint(folder):
    return analysed(folder, ["north", "lap"], content=FakeContent(score=0.25), **ALL)


def missed(folder):
    blind = FakeContent("text", "screens", "speech", "scope")
    return analysed(folder, ["north", "lap"], (1, 2.5), content=blind, **ALL)


def heads_only(folder):
    return analysed(folder, ["north"])


def heard(reviewer, start, end, camera=NORTH, **query):
    url = f"/api/recordings/0/cameras/{camera}/sound"
    response = reviewer.client.get(url, params={"start": start, "end": end, **query})
    with wave.open(io.BytesIO(response.content)) as file:
        assert file.getnframes() == round((end - start) * RATE)
        return np.abs(np.frombuffer(file.readframes(file.getnframes()), "<i2")).max() / 2**15


def sources(reviewer, time, camera=NORTH):
    return sorted(cover["source"] for cover in reviewer.covers(time, camera))


def open_doubts(reviewer):
    return [doubt for doubt in reviewer.get()["doubts"] if doubt["open"]]


def refused(words):
    return pytest.raises(PermissionError, match=words)


def test_page_is_told_what_each_camera_hides(recording):
    reviewer = Reviewer(recording(mixed))
    north, lap, vitals, south = cameras = reviewer.get()["cameras"]
    assert [one["sound"] for one in cameras] == [True, True, False, False]
    assert (vitals["role"], lap["hides"]) == ("screen", ["scope", "text", "speech"])
    [(start, end)] = north["silences"]
    assert start < SPOKEN[0] < SPOKEN[1] < end < 1.5
    assert (lap["outside"], south["silences"], north["outside"]) == ([[1.45, 2.05]], [], [])
    assert sources(reviewer, 1) == ["model", "screen", "text", "text"]
    assert (sources(reviewer, 1, LAP), sources(reviewer, 1.7, LAP)) == (["text"], ["outside"])


def test_silence_is_heard_as_released_and_reaches_every_microphone(recording):
    work = recording(mixed)
    reviewer = Reviewer(work)
    assert heard(reviewer, *SPOKEN) == 0
    assert heard(reviewer, *SPOKEN, source=True) > 0.7
    assert heard(reviewer, 1.5, 2, LAP) == 0 < 0.08 < heard(reviewer, 2.4, 2.7)

    edit = reviewer.do("silence", camera=SOUTH, start=2.4, end=2.6)
    assert [span["camera"] for span in edit.spans] == [NORTH, LAP]
    assert heard(reviewer, 2.4, 2.7) == heard(reviewer, 2.4, 2.7, LAP) == 0
    with refused("there already"):
        reviewer.do("silence", camera=SOUTH, start=2.4, end=2.6)
    reviewer.do("revoke", edit=edit.id)
    assert heard(reviewer, 2.4, 2.7) > 0.08
    reviewer.do("cut", start=2.4, end=2.7)
    assert heard(reviewer, 2.4, 2.7) == 0


def test_bad_edit_is_refused(recording):
    reviewer = Reviewer(recording(mixed))
    for second in (1, 2):
        reviewer.get(f"/cameras/{LAP}/pictures", second=second)
    for do, fields, said in [
        ("silence", {"start": 2, "end": 1}, "must not end before"),
        ("silence", {"start": 1}, "Bad end"),
        ("silence", {"camera": 9, "start": 1, "end": 2}, "no such camera"),
        ("silence", {"start": 50, "end": 60}, "holds no frame"),
        ("inside", {"start": 1, "end": 2}, "blacks out nothing there"),
        ("inside", {"camera": LAP, "start": 0, "end": 1.46}, "blacks out nothing there"),
        ("inside", {"camera": LAP, "start": 50, "end": 60}, "holds no frame"),
        ("inside", {"camera": LAP, "start": 1, "end": 2, "doubt": "0"}, "no longer in the queue"),
        ("keep", {"box": (400, 0, 500, 50)}, "outside the picture"),
        ("hide", {"doubt": "0"}, "no longer in the queue"),
        ("cover-text", {}, "No text is on offer"),
        ("dismiss-text", {"offer": "0"}, "no longer on offer"),
        ("body", {"camera": LAP, "time": 1, "point": (160, 90)}, "No body is known"),
        ("not-a-head", {"camera": LAP, "time": 1, "box": (150, 30, 170, 50)}, "cover nothing"),
    ]:
        with refused(said):
            reviewer.do(do, **fields)
    assert not reviewer.get()["edits"]


def test_bad_clip_is_refused(recording):
    reviewer = Reviewer(recording(mixed))
    for start, end in ((2, 1), (1, 1), (0, 61), ("nan", 1), (0, "inf")):
        with refused("A clip must|Bad (start|end)"):
            reviewer.get("/cameras/0/sound", start=start, end=end)
    with refused("No sound is released"):
        reviewer.get(f"/cameras/{VITALS}/sound", start=0, end=1)
    assert heard(reviewer, -9, -8) == heard(reviewer, 900, 901) == 0


def test_dropped_sound_cannot_be_heard_and_nothing_can_be_kept_where_nothing_is_hidden(recording):
    reviewer = Reviewer(recording(heads_only))
    assert not reviewer.get()["cameras"][0]["sound"]
    with refused("--keep-audio"):
        reviewer.get("/cameras/0/sound", start=0, end=1, source=True)
    with refused("--keep-audio"):
        reviewer.do("silence", start=0, end=1)
    with refused("Neither text nor screens"):
        reviewer.do("keep", box=PULSE)


def test_edits_for_heads_leave_other_covers_alone_and_the_reverse(recording):
    reviewer = Reviewer(recording(mixed))
    for camera, time in ((SOUTH, 1), (NORTH, 1), (LAP, 1.7)):
        for box in (c["box"] for c in reviewer.covers(time, camera) if c["source"] != "model"):
            with refused("not the cover of a head"):
                reviewer.do("not-a-head", camera=camera, time=time, box=box)
            with refused("keep zone"):
                reviewer.do("delete", camera=camera, time=time, cover=box)
            with refused("keep zone"):
                reviewer.do("adjust", camera=camera, time=time, cover=box, box=(0, 0, 9, 9))
    [head] = (c["box"] for c in reviewer.covers(1, SOUTH) if c["source"] == "model")
    reviewer.do("delete", camera=SOUTH, time=1, cover=head)
    assert sources(reviewer, 1.5, SOUTH) == ["text"]
    summary = reviewer.do("body", time=1, point=(160, 90)).summary
    assert "lap" not in summary and "vitals" not in summary
    reviewer.do("draw", camera=LAP, time=0.5, box=(148, 28, 172, 52))
    assert sources(reviewer, 0.7, LAP) == ["drawn", "text"]


def test_each_edit_ends_a_sign_off_and_reaches_the_files(recording):
    work = recording(mixed)
    reviewer, out = Reviewer(work), work.with_suffix("")
    edits = {
        "silence": {"start": 2.4, "end": 2.6},
        "keep": {"box": (230, 140, 310, 176), "label": "pulse"},
        "inside": {"camera": LAP, "start": 0, "end": 1.7},
    }
    assert reviewer.job("verify")["verify"] == "passed"
    reviewer.get(f"/cameras/{LAP}/pictures", second=1)
    for do, fields in edits.items():
        reviewer.post("/release", by="A. Name", accept_open=True)
        assert reviewer.get()["status"]["signed_by"]
        reviewer.do(do, **fields)
        status = reviewer.get()["status"]
        assert (status["signed_by"], status["render"]) == (None, "stale")
        assert not json.loads((out / "report.json").read_text())["reviewed"]
        reviewer.post("/undo")
    for do, fields in edits.items():
        reviewer.do(do, **fields)
    [kept] = reviewer.get("/cameras/0/covers", second=1)["frames"][0]["kept"]
    assert (kept["box"], sources(reviewer, 1)) == (
        [230, 140, 310, 176],
        ["model", "screen", "text"],
    )

    reviewer.job("render")
    assert (showing(out / "north.mp4", PULSE, INK) > 0.9).all()
    assert not showing(out / "north.mp4", NAME, INK).any()
    assert loudness(out / "north.mp4", 2.4, 2.7) < 1e-4 < 0.08 < loudness(out / "north.mp4", 1.7, 2)
    black = [n for n, rgb in enumerate(read_video(out / "lap.mp4")[1]) if rgb.max() < 20]
    assert black == [18, 19, 20]
    status = reviewer.job("verify")
    assert (status["verify"], status["blocking"]) == ("passed", 0)


def test_lifting_declares_only_the_frames_that_were_black(recording):
    reviewer = Reviewer(recording(unsure))
    [doubt] = open_doubts(reviewer)
    with refused("Watch the whole span"):
        reviewer.do("inside", start=1.2, end=1.4)
    for second in (1, 0, 2):
        with refused("Watch the whole span"):
            reviewer.do("inside", start=0, end=2.2, doubt=doubt["id"])
        reviewer.get("/cameras/0/pictures", second=second)
    with refused("not about this blackout"):
        reviewer.do("inside", start=0, end=2, doubt=doubt["id"])
    [span] = reviewer.do("inside", start=0, end=2.2, doubt=doubt["id"]).spans
    assert (span["start"], span["end"]) == pytest.approx((0.75, 2.25))
    assert reviewer.get()["cameras"][0]["outside"] == open_doubts(reviewer) == []
    reviewer.post("/undo")
    assert (sources(reviewer, 1), open_doubts(reviewer)) == (["outside"], [doubt])


def test_hiding_a_faint_thing_closes_its_doubt_until_it_is_undone(recording):
    reviewer = Reviewer(recording(faint))
    doubts = open_doubts(reviewer)
    assert {doubt["topic"] for doubt in doubts} == {"text", "screen", "sound", "scope"}
    tiles = reviewer.post("/api/sheet")["tiles"]
    assert {tile["topic"] for tile in tiles} == {"text", "screen"}
    for doubt in {doubt["topic"]: doubt for doubt in doubts}.values():
        with refused("not about a head"):
            reviewer.do("not-a-head", doubt=doubt["id"])
        [span, *_] = reviewer.do("hide", doubt=doubt["id"]).spans
        assert span["mark"] == {"sound": "silence", "scope": "blackout"}.get(doubt["topic"], "zone")
        assert doubt not in open_doubts(reviewer)
        with refused("there already"):
            reviewer.do("hide", doubt=doubt["id"])
        reviewer.post("/undo")
        assert doubt in open_doubts(reviewer)

    screen = next(doubt for doubt in doubts if doubt["topic"] == "screen")
    assert "stays open" in reviewer.do("hide", doubt=screen["id"], start=1, end=2).summary
    assert ("zone" in sources(reviewer, 1.5), "zone" in sources(reviewer, 2.5)) == (True, False)
    assert screen in open_doubts(reviewer)
    voice = next(doubt for doubt in doubts if doubt["topic"] == "sound")
    assert reviewer.do("dismiss", doubt=voice["id"]).summary.startswith("Accepted")


def test_what_verify_finds_is_hidden_with_one_action_each(recording):
    work = recording(missed)
    reviewer, out = Reviewer(work), work.with_suffix("")
    assert reviewer.job("verify")["blocking"] == 6
    assert "scope" not in {tile["topic"] for tile in reviewer.post("/api/sheet")["tiles"]}
    while doubts := open_doubts(reviewer):
        reviewer.do("hide", doubt=doubts[0]["id"])
    reviewer.job("render")
    patches = (NAME, INK), (PULSE, INK), (MONITOR, GLOW)
    assert not any(showing(out / "north.mp4", *patch).any() for patch in patches)
    assert loudness(out / "north.mp4", *SPOKEN) < 1e-4
    assert all(rgb.max() < 20 or near(rgb, TISSUE).any() for rgb in read_video(out / "lap.mp4")[1])
    assert reviewer.job("verify")["blocking"] == 0


def test_text_that_verify_found_is_offered_as_zones(recording):
    work = recording(heads_only)
    reviewer, path = Reviewer(work), work.with_suffix("") / "north.mp4"
    assert not reviewer.get()["offers"]
    reviewer.job("verify")
    name, pulse = sorted(reviewer.get()["offers"], key=lambda offer: offer["box"])
    assert (name["box"], pulse["box"]) == (list(NAME), list(PULSE))
    assert reviewer.queue()["recordings"][0]["text_found"] == 2
    reviewer.post("/release", by="A. Name", accept_open=True)

    reviewer.do("dismiss-text", offer=pulse["id"])
    assert (reviewer.get()["offers"], reviewer.get()["status"]["signed_by"]) == ([name], "A. Name")
    reviewer.post("/undo")
    assert reviewer.do("cover-text").summary == "2 zones over text in north"
    assert (reviewer.get()["offers"], reviewer.get()["status"]["signed_by"]) == ([], None)
    reviewer.post("/undo")
    reviewer.do("cover-text", offer=name["id"])
    reviewer.job("render")
    assert (showing(path, NAME, INK).any(), showing(path, PULSE, INK).all()) == (False, True)
    assert reviewer.get()["offers"] == [pulse]

    # A dismissed offer does not excuse what is missed there once text is to be hidden.
    reviewer.do("dismiss-text", offer=pulse["id"])
    source = work.with_name("north.mp4")
    run([source], work.with_suffix(""), content=FakeContent("text"), hide="text")
    assert reviewer.job("verify")["blocking"] == 1


def test_every_role_has_pictures_tracks_and_a_part_in_the_sample(recording):
    reviewer = Reviewer(recording(mixed))
    for camera in range(4):
        at = f"/cameras/{camera}"
        assert len(reviewer.get(f"{at}/pictures", second=0)["frames"]) == 10
        assert all(reviewer.get(f"{at}/{n}", time=0.5)["frames"] for n in ("glimpse", "released"))
        crop = {"time": 0.5, "x1": 10, "y1": 10, "x2": 40, "y2": 40, "covers": "outline"}
        assert reviewer.client.get(f"/api/recordings/0{at}/crop", params=crop).is_success
    tracks = reviewer.post("/api/sheet", tracks=0)["tiles"]
    assert sorted(tile["camera"] for tile in tracks) == [NORTH, VITALS, SOUTH]
    with refused("about a person"):
        reviewer.do("hide", doubt=tracks[0]["id"])
    assert reviewer.get("/api/sample")["camera"] in range(4)
    assert reviewer.get()["sample"]["frames"] == 90
    assert "Endoscope" in reviewer.client.get("/api/recordings/0/report").text
    with refused("Nobody is known"):
        reviewer.do("clear", camera=LAP, time=0.5, point=(160, 40), start=0, end=0.8)


def test_mixed_roles_are_exported_and_an_import_leaves_text_and_blackouts(recording, tmp_path):
    path = recording(mixed)
    work = WorkFolder(path)
    exporters.export_mot(work, tmp_path)
    exporters.export_coco(work, tmp_path, Progress())
    exporters.export_cvat(work, tmp_path, True, Progress())
    assert (tmp_path / "north.txt").read_text() and not (tmp_path / "lap.txt").read_text()
    assert len(json.loads((tmp_path / "coco.json").read_text())["images"]) == 90
    files = sorted(tmp_path.glob("*.xml"))
    results = cvat_import.import_cvat(work, files, True, Progress())
    assert [result.changed for result in results] == [False] * 4

    box = '<box frame="{}" outside="{}" keyframe="1" xtl="100" ytl="60" xbr="140" ybr="90"/>'
    track = f'<track id="99" label="other">{box.format(5, 0)}{box.format(6, 1)}</track>'
    for file in files:
        file.write_text(file.read_text().replace("</annotations>", f"{track}</annotations>"))
    results = cvat_import.import_cvat(work, files, True, Progress())
    assert [(result.added, result.removed) for result in results] == [(1, 0)] * 4
    reviewer = Reviewer(path)
    assert sources(reviewer, 0.5, LAP) == ["drawn", "text"]
    assert sources(reviewer, 1.7, LAP) == ["outside"]


def test_lift_needs_only_the_seconds_that_show_its_frames(tmp_path):
    """A frame at 0.8 s still shows at 1 s, and the blackout's margin reaches past the last one."""
    source = write_video(tmp_path / "lap.mp4", [drawn()] * 6, Fraction(101, 40))
    run([source], tmp_path / "out", roles={"lap": "endoscope"})
    reviewer = Reviewer(tmp_path / "out.work")
    reviewer.get("/cameras/0/pictures", second=1)
    with refused("Watch the whole span"):
        reviewer.do("inside", start=0.5, end=2)
    [span] = reviewer.do("inside", start=1, end=2).spans
    assert span["start"] < 0.8


def test_keep_zone_from_the_page_spares_no_head_unlike_one_from_a_file(tmp_path):
    source = video(tmp_path / "cam.mp4", [with_patch(drawn((164, 40)), NAME, INK)] * 3)
    run([source], tmp_path / "out", FakeModels(body=0, head=0.45, close=0), hide="text")
    work, whole = WorkFolder(tmp_path / "out.work"), (0, 0, 320, 180)
    reviewer = Reviewer(work.path)
    head, text = sources(reviewer, 0.1)
    reviewer.do("keep", box=whole)
    assert (sources(reviewer, 0.1), text) == ([head], "text")
    assert not any("heads that are sure" in one for one in ReviewStatus(work).notices)
    edit_log.add(work.path, work.cameras(), "", [KeepZone(camera="cam", box=whole)], "zones file")
    assert sources(reviewer, 0.1) == []


def test_blackout_is_heard_in_an_older_render_until_it_must_be_rendered_again(tmp_path):
    source = video(tmp_path / "cam.mp4", [drawn(size=(64, 64))] * 10, tone(1))
    run([source], tmp_path / "out", keep_audio=True)
    reviewer = Reviewer(work := tmp_path / "out.work")
    reviewer.do("blackout", start=0.3, end=0.5)
    # As an older release recorded its render, in which a blackout kept its sound.
    older = {"plan": ReviewStatus(WorkFolder(work)).plan_key, "silences": False}
    history.update(work, rendered=history.read(work).rendered.model_copy(update=older))
    assert (heard(reviewer, 0.3, 0.5) > 0.08, reviewer.get()["cameras"][0]["silences"]) == (
        True,
        [],
    )
    reviewer.do("silence", start=0.8, end=0.8)
    assert (heard(reviewer, 0.3, 0.5), len(reviewer.get()["cameras"][0]["silences"])) == (0, 2)
