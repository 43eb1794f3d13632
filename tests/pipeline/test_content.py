"""`--hide` and `--role`, from the options to the released files, `verify` and the reports."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from contents import (
    FPS,
    MONITOR,
    NAME,
    PULSE,
    loudness,
    room_video,
    scope_video,
    showing,
    tone,
    verify,
    video,
    with_patch,
)
from fakes import (
    GLOW,
    INK,
    SIZE,
    SKIN,
    TISSUE,
    FakeContent,
    FakeModels,
    clear_frames,
    drawn,
    near,
    read_video,
    run,
    walk,
    write_video,
)
from hypothesis import given
from hypothesis import strategies as st

from orveil.core.corrections import Blackout, Cut, InsideBody, KeepZone, Silence
from orveil.core.errors import InputError, OrveilError
from orveil.core.progress import Progress
from orveil.core.records import DoubtKind
from orveil.core.settings import Hide, RenderSettings, RunSettings, validate
from orveil.core.tables import Frames, Shape
from orveil.core.timing import Spans
from orveil.models import catalogue
from orveil.models.content.loading import ContentModels
from orveil.redaction import content_covers, cover_tracks
from orveil.redaction.apply_edits import make_covers
from orveil.release import finalizing, html_report, rendering
from orveil.release.review_status import ReviewStatus
from orveil.store import edit_log
from orveil.store.work_folder import WorkFolder


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    return room_video(tmp_path_factory.mktemp("room") / "cam.mp4", 6, tone(6, (2, 3)))


@pytest.fixture
def work(out):
    return out.with_suffix(".work")


def render(work, out, sound=False, content=None, **changes):
    look = validate(RenderSettings, **changes).model_dump(exclude_unset=True)
    detectors = content or FakeContent()
    return rendering.render_again(work, out, look, sound, Progress(), detectors=detectors)


def edit(work, *corrections):
    edit_log.add(work, WorkFolder(work).cameras(), "An edit", corrections)


def status_of(work):
    return ReviewStatus(WorkFolder(work))


def open_kinds(work):
    return {group.lead.kind for group in status_of(work).doubts.open_groups()}


@pytest.mark.parametrize("typed", ["speech,text", " Text ; SPEECH ", ["text", "heads,speech"]])
def test_hide_is_read_however_it_is_typed(typed):
    assert RunSettings.from_flags(hide=typed).render.hide == (Hide.TEXT, Hide.SPEECH)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--hide", "txt"], "choose from text, screens, speech"),
        (["--hide", ""], "choose from text, screens, speech"),
        (["--role", "endoscope"], "NAME=room|screen|endoscope"),
        (["--role", "cam=scope"], "'room', 'screen' or 'endoscope'"),
        (["--role", "other=screen"], "names no camera: 'other'"),
        (["--role", "cam=screen", "--role", "cam=room"], "two roles"),
    ],
)
def test_bad_option_is_refused(command, clip, out, words, said):
    code, _, error = command("anonymize", clip, "-o", out, *words)
    assert (code, said in error, out.exists()) == (2, True, False)


def test_missing_package_gives_the_command_that_installs_it(clip, out, work, monkeypatch, caplog):
    monkeypatch.setitem(catalogue.CONTENT, "text", replace(catalogue.TEXT, revision="0.1"))
    advice, models = "pip install rapidocr==0.1", FakeModels()
    with pytest.raises(OrveilError, match=advice):
        run([clip], out, models, content=ContentModels(), hide="text")
    assert not models.calls
    run([clip], out)
    assert "The last run had --hide text" in caplog.text
    assert "text" not in verify(work, ContentModels(), models).models
    assert advice in caplog.text


def test_text_is_opaque_in_any_style_and_a_keep_zone_leaves_vital_signs(room, out, work):
    report = run([room], out, hide="text,screens", style="blur", margin=0.5)
    path = out / "cam.mp4"
    assert not any(
        showing(path, *one).any() for one in ((NAME, INK), (PULSE, INK), (MONITOR, GLOW))
    )
    assert all(rgb[152:164, 12:68].max() < 20 for rgb in read_video(path)[1])
    assert (report.cameras[0].frames_with_text, report.cameras[0].frames_with_screens) == (60, 60)

    edit(work, KeepZone(camera="cam", box=(230, 140, 310, 176), start=3))
    render(work, out)
    assert ((showing(path, PULSE, INK) > 0.9) == (np.arange(60) >= 30)).all()
    assert not showing(path, NAME, INK).any()
    verdict = verify(work, FakeContent(), FakeModels(head=0))
    assert (verdict.faults, verdict.found, verdict.text) == ([], {"cam": []}, {})


_BOXES = st.tuples(*[st.integers(0, 15)] * 2, *[st.integers(1, 15)] * 2).map(
    lambda b: (b[0], b[1], b[0] + b[2], b[1] + b[3])
)


@given(_BOXES, _BOXES)
def test_keep_zone_uncovers_just_what_lies_in_it(cover, zone):
    def pixels(boxes):
        mask = np.zeros((30, 30), bool)
        for x1, y1, x2, y2 in np.array(boxes, int).reshape(-1, 4):
            mask[y1:y2, x1:x2] = True
        return mask

    covers = make_covers(Frames(*np.zeros((3, 1))), np.array(cover), Shape.BLOCK)
    left = content_covers._clear_zone(covers, KeepZone(camera="cam", box=zone))
    assert np.array_equal(pixels(left.box), pixels(cover) & ~pixels(zone))


_SPANS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 6)), max_size=5).map(
    lambda pairs: Spans.of((start, start + length) for start, length in pairs)
)


@given(_SPANS, _SPANS)
def test_spans_subtract_and_mask_as_they_contain(first, second):
    times = np.arange(-1, 38, 0.5)
    wanted = [first.contains(time) and not second.contains(time) for time in times]
    assert first.without(second).mask(times).tolist() == wanted


def test_verify_warns_of_text_and_a_render_hides_it_with_no_new_search_for_heads(room, out, work):
    run([room], out)
    verdict = verify(work, FakeContent(), FakeModels())
    assert sorted(one.box for one in verdict.text["cam"]) == [NAME, PULSE]
    assert (verdict.faults, status_of(work).doubts.blocking) == ([], [])
    assert "found text that shows, in 2 places" in html_report.build_page(status_of(work))

    render(work, out, hide="text")
    again = FakeContent()
    render(work, out, content=again, color="#ff00ff")
    assert not showing(out / "cam.mp4", NAME, INK).any()
    assert not again.calls
    assert "Covered where found: in 60 of 60 frames" in html_report.build_page(status_of(work))

    report = render(work, out, hide="heads")
    assert (showing(out / "cam.mp4", NAME, INK) > 0.9).all()
    assert "text" not in report.models


def test_what_the_run_missed_and_verify_finds_stops_a_release_until_it_is_hidden(room, out, work):
    blind = FakeContent("text", "screens", "speech")
    run([room], out, content=blind, hide="text,screens,speech", keep_audio=True)
    verify(work, FakeContent(), FakeModels())
    kinds = {DoubtKind.TEXT_IN_OUTPUT, DoubtKind.SCREEN_IN_OUTPUT, DoubtKind.SPEECH_IN_OUTPUT}
    assert {group.lead.kind for group in status_of(work).doubts.blocking} == kinds
    with pytest.raises(OrveilError, match="should be hidden"):
        finalizing.sign_off([work], "A. Name", Progress(), accept_open=True)

    edit(work, Silence(camera="cam", start=1.5, end=3.5))
    assert open_kinds(work) == kinds - {DoubtKind.SPEECH_IN_OUTPUT}
    run([room], out, hide="text,screens,speech", keep_audio=True)
    verify(work, FakeContent(), FakeModels())
    assert finalizing.sign_off([work], "A. Name", Progress())


def test_faint_things_are_doubts_and_stay(room, out, work):
    run([room], out, content=FakeContent(score=0.25), hide="text,screens", keep_audio=True)
    spans = [span for group in status_of(work).doubts.groups for _, span in group.parts]
    assert sorted(one.kind for one in spans) == [
        DoubtKind.FAINT_SCREEN,
        *[DoubtKind.FAINT_TEXT] * 2,
    ]
    assert (showing(out / "cam.mp4", NAME, INK) > 0.9).all()


def test_speech_blackouts_and_a_reviewers_spans_are_silent_across_a_cut(room, out, work):
    run([room], out, hide="speech")  # the sound is dropped, and a later render must not forget
    at = {"camera": "cam"}
    edit(work, Cut(**at, start=0.5, end=0.9), Blackout(**at, start=4.2, end=4.4))
    edit(work, Silence(**at, start=5.2, end=5.5))
    report = render(work, out, sound=True)
    silent, kept = [(2, 3), (4.2, 4.5), (5.2, 5.5)], [(1.05, 1.15), (4.7, 5), (5.7, 5.9)]
    assert all(loudness(out / "cam.mp4", a - 0.5, b - 0.5) < 1e-4 for a, b in silent)
    assert all(loudness(out / "cam.mp4", a - 0.5, b - 0.5) > 0.08 for a, b in kept)
    assert 1.6 < report.cameras[0].seconds_silenced < 3.5
    assert not any("voices" in notice for notice in report.notices)
    verdict = verify(work, FakeContent(), FakeModels())
    assert (verdict.faults, verdict.found) == ([], {"cam": []})


def test_verify_fails_if_a_silence_has_sound(room, out, work, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr("orveil.redaction.cover_plan.CoverPlan.silences", Spans())
        run([room], out, hide="speech", keep_audio=True)
    [fault] = verify(work, FakeContent(), FakeModels()).faults
    assert "which should be silent" in fault


def test_endoscope_is_black_outside_and_left_alone_inside_but_for_text(tmp_path, out, work):
    source, models = scope_video(tmp_path / "lap.mp4", 7, (4.5, 5.5), tone(7)), FakeModels()
    report = run([source], out, models, roles={"lap": "Endoscope"}, keep_audio=True)
    path = out / "lap.mp4"
    frames = read_video(path)[1]
    black = np.array([rgb.max() < 20 for rgb in frames])
    assert black[45:56].all()
    assert not (black[:38].any() or black[63:].any())
    assert all(near(rgb, SKIN).sum() > 150 for rgb in frames[:38])
    assert not (showing(path, NAME, INK).any() or models.calls)
    assert loudness(path, 4.5, 5.5) < 1e-4 < 0.08 < loudness(path, 1, 2)
    assert (report.cameras[0].frames_outside_body, report.notices[1:]) == (black.sum(), [])
    assert verify(work, FakeContent(), FakeModels()).found == {"lap": []}

    edit(work, InsideBody(camera="lap", start=0, end=4.4))
    render(work, out)
    assert [near(rgb, TISSUE).any() for rgb in read_video(path)[1][43:46]] == [True, True, False]
    assert "blackout was lifted" in html_report.build_page(status_of(work))


def test_text_seen_outside_the_body_is_covered_only_if_its_blackout_is_lifted(tmp_path, out, work):
    inside = np.full((*SIZE[::-1], 3), TISSUE, np.uint8)
    frames = [inside] * 12 + [with_patch(drawn((100, 40)), NAME, INK)] * 12 + [inside] * 12
    run([video(tmp_path / "lap.mp4", frames)], out, roles={"lap": "endoscope"})
    written = read_video(out / "lap.mp4")[1]
    assert all(near(rgb, TISSUE).all() for rgb in [*written[:12], *written[24:]])

    edit(work, InsideBody(camera="lap", start=0, end=4))
    render(work, out)
    assert read_video(out / "lap.mp4")[1][18].max() > 100
    assert not showing(out / "lap.mp4", NAME, INK).any()


def test_verify_finds_an_endoscope_that_was_left_clear_outside(tmp_path, out, work):
    source = scope_video(tmp_path / "lap.mp4", 3, (1, 2.5))
    run([source], out, content=FakeContent("scope"), roles={"lap": "endoscope"})
    verify(work, FakeContent(), FakeModels())
    assert open_kinds(work) == {DoubtKind.OUTSIDE_IN_OUTPUT}


@pytest.mark.parametrize(("score", "is_covered"), [(0.9, True), (0.45, False)])
def test_screen_stream_gets_text_and_sure_heads_only(tmp_path, out, score, is_covered):
    source = room_video(tmp_path / "mon.mp4")
    models = FakeModels(body=0, head=score, close=0)
    run([source], out, models, roles={"mon": "screen"}, hide="screens")
    assert (clear_frames(out / "mon.mp4") == []) == is_covered
    assert not showing(out / "mon.mp4", NAME, INK).any()
    assert (showing(out / "mon.mp4", MONITOR, GLOW) > 0.8).all()


def test_only_the_rooms_cameras_are_joined(tmp_path, out, work):
    sources = [video(tmp_path / f"{name}.mp4", walk(1 + n, FPS)) for n, name in enumerate("abc")]
    report = run(sources, out, roles={"a": "screen"})
    assert [camera.cross_view is not None for camera in report.cameras] == [False, True, True]
    report = run(sources, out, roles={"a": "screen", "c": "endoscope"})
    assert not any(camera.cross_view for camera in report.cameras)


@pytest.mark.parametrize("start", [0, 1.25])
def test_late_chunks_are_read_by_seeking_and_resume_alike(tmp_path, out, work, start):
    places = [(10 + n, 150, 70 + n, 166) for n in range(16 * FPS)]
    source = video(tmp_path / "cam.mp4", [with_patch(drawn(), box, INK) for box in places])
    first = run([source], out, hide="text", start=start)
    assert not any(near(rgb, INK).any() for rgb in read_video(out / "cam.mp4")[1])
    assert first.cameras[0].share_covered < 0.05
    (WorkFolder(work).cameras()[0]["text"].folder / "000001.npz").unlink()
    with pytest.raises(InputError, match="not finished"):
        render(work, out)
    assert run([source], out, hide="text", start=start).files == first.files


def test_render_does_not_scan_a_source_that_changed(room, tmp_path, out, work):
    source = shutil.copy(room, tmp_path / "cam.mp4")
    run([source], out)
    video(source, walk(6, FPS))
    content = FakeContent()
    with pytest.raises(InputError, match="changed since"):
        render(work, out, content=content, hide="text")
    assert not content.calls


def test_verify_searches_for_text_with_the_covers_blended_in(room, out, work):
    seen = []

    class Watching(FakeContent):
        def __getitem__(self, role):
            find = super().__getitem__(role)
            return lambda rgb: seen.append(near(rgb, (255, 0, 255))[140:].any()) or find(rgb)

    run([room], out, hide="text", color="#ff00ff")
    verify(work, Watching(), FakeModels())
    assert set(seen) == {False}


def test_another_role_ends_the_sign_off_and_has_its_own_doubts_and_tracks(tmp_path, out, work):
    source = video(tmp_path / "cam.mp4", [drawn((160, 40))] * 3)

    def run_as(role):
        models = FakeModels(body=0, head=0.45, close=0)
        run([source], out, models, roles={"cam": role}, hide="text")
        status = status_of(work)
        tracks = cover_tracks.find_tracks(status.cameras[0])
        return status.plan_key, status.answers.basis, status.model_doubts, len(tracks)

    on_screen = run_as("screen")
    assert clear_frames(out / "cam.mp4") == [0, 1, 2]
    verify(work, FakeContent(), FakeModels(head=0))
    assert finalizing.sign_off([work], "A. Name", Progress(), accept_open=True)
    assert all(a != b for a, b in zip(run_as("room"), on_screen, strict=True))
    assert (status_of(work).sign_off, clear_frames(out / "cam.mp4")) == (None, [])


@pytest.mark.parametrize("offset", [0, 0.5])
def test_tiles_of_one_file_share_their_silences(tmp_path, out, work, offset):
    inside = np.full((32, 64, 3), TISSUE, np.uint8)
    frames = [inside] * 10 + [inside * 0] * 2 + [inside] * 14
    source = video(tmp_path / "two.mp4", frames, tone(2.6))
    layout = {"grid": "2x1", "roles": {"two-tile1": "endoscope"}, "keep_audio": True}
    run([source], out, **layout, offsets={"two-tile2": -offset}, start=0.1)
    assert loudness(out / "two-tile2.mp4", 0.9 - offset, 1.1 - offset) < 1e-4
    edit(work, Blackout(camera="two-tile2", start=1.8 - offset, end=1.9 - offset))
    render(work, out, sound=True)
    assert loudness(out / "two-tile1.mp4", 1.8, 2) < 1e-4
    assert loudness(out / "two-tile1.mp4", 1.4, 1.5) > 0.08


def test_screen_that_turns_faint_keeps_its_cover_through_later_chunks(tmp_path, out, work):
    class Fading(FakeContent):
        """Sure only of the first frame, which has a mark in its corner."""

        def __getitem__(self, role):
            def detect(rgb, where=None):
                found, scores = FakeContent()[role](rgb)
                return found, scores if rgb[2, 2].max() > 200 else scores / 4

            return detect

    kept, never_sure = (20, 20, 40, 40), (44, 44, 60, 60)
    room = with_patch(np.zeros((64, 64, 3), np.uint8), kept, GLOW)
    frames = [with_patch(room, (0, 0, 8, 8), INK)] + [with_patch(room, never_sure, GLOW)] * 23
    source = write_video(tmp_path / "cam.mp4", frames, 2)
    first = run([source], out, content=Fading(), hide="screens")
    assert not showing(out / "cam.mp4", kept, GLOW).any()
    assert showing(out / "cam.mp4", never_sure, GLOW)[1:].min() > 0.7
    folder = WorkFolder(work).cameras()[0]["screens"].folder
    (folder / "000001.npz").unlink()
    assert run([source], out, content=Fading(), hide="screens").files == first.files
    assert len(list(folder.iterdir())) == 3
