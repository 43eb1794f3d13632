"""A take of 4D-OR, whose pictures are one second and thirty numbers apart."""

import json
from pathlib import Path

import pytest
from fakes import SKIN, FakeModels, drawn, near, run
from hypothesis import given
from hypothesis import strategies as st

from orveil import InputError
from orveil.core.settings import TimingSettings
from orveil.io.formats import four_d_or
from orveil.io.media import inputs, pictures
from orveil.io.media.footage import open_footage


def take(folder, **numbers):
    (folder / "colorimage").mkdir(parents=True)
    for camera, own in numbers.items():
        for place, number in enumerate(own):
            path = folder / f"colorimage/{camera}_colorimage-{number:06}.png"
            pictures.write(path, drawn((100 + 3 * place, 40)))
    return folder


def shared_times(folder):
    return {
        camera.name: [camera.offset + frame.time for frame in open_footage(camera).frames()]
        for camera in inputs.load_cameras([folder], TimingSettings())
    }


def test_person_who_is_missed_in_every_fourth_picture_stays_hidden(tmp_path, out):
    def score(time):
        return 0 if round(time) % 4 == 2 else 0.9

    folder = take(tmp_path / "take", camera01=range(1, 600, 30), camera02=range(1, 600, 30))
    report = run([folder], out, FakeModels(score, score, score), cross_view=False)
    written = sorted(out.glob("*/*.png"))
    assert [path.name for path in written] == sorted(p.name for p in folder.glob("*/*.png"))
    assert [path.name for path in written if near(pictures.read(path), SKIN).any()] == []
    assert report.cameras[0].bodies.filled_in == 5
    assert not any("apart" in notice for notice in report.notices)


def test_camera_may_start_late_and_skip_a_picture(tmp_path):
    folder = take(tmp_path, camera01=[1, 31, 61, 91], camera02=[32, 91, 121])
    assert shared_times(folder) == {"camera01": [0, 1, 2, 3], "camera02": [1, 3, 4]}


def test_table_of_timestamps_aligns_cameras_that_count_from_different_numbers(tmp_path):
    folder = take(tmp_path, camera01=[1, 31, 61], camera02=[430, 460])
    rows = [[n, {"color_1": f"{1 + 30 * n:06}", "color_2": f"{400 + 30 * n:06}"}] for n in range(3)]
    (folder / four_d_or.TIMESTAMPS_FILE).write_text(json.dumps(rows), "utf-8-sig")
    assert shared_times(folder) == {"camera01": [0, 1, 2], "camera02": [1, 2]}
    assert shared_times(folder / "colorimage") == shared_times(folder)


@pytest.mark.parametrize("content", ["{", "[1, 2]", '[[0, {"color_1": "1"}]]'])
def test_unusable_table_is_refused(tmp_path, content):
    folder = take(tmp_path, camera01=[1, 31], camera02=[1, 31])
    (folder / four_d_or.TIMESTAMPS_FILE).write_text(content)
    with pytest.raises(InputError, match="move it away"):
        shared_times(folder)


@given(st.integers(1, 60), st.integers(0, 999), st.sets(st.integers(0, 19), max_size=4))
def test_times_do_not_depend_on_the_step_or_the_first_number(step, first, skipped):
    places = {"camera01": range(20), "camera02": sorted(set(range(20)) - skipped)}
    numbers = {name: [first + step * n for n in own] for name, own in places.items()}
    found = four_d_or.capture_times(Path("no/table"), numbers)
    assert found == {name: list(own) for name, own in places.items()}


def test_frames_too_far_apart_for_tracking_get_a_notice(tmp_path, out):
    folder = take(tmp_path / "take", camera01=[1, 2, 3])
    assert any("over 2 s apart" in notice for notice in run([folder], out, fps=0.1).notices)
