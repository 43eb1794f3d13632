import json

import pytest
from fakes import FakeModels

from orveil.runners import loading

PLAIN = 'region = "half-body"  # für alle\ncolor = "#ff00ff"\nquality = 30\ntracking = false\n'


@pytest.fixture
def anonymize(command, monkeypatch, clip, tmp_path):
    """Gives the report, or the error."""
    monkeypatch.setattr(loading, "load_models", lambda *_, **__: FakeModels())

    def call(settings, *more, name="site.toml"):
        path = tmp_path / name
        path.write_bytes(settings.encode() if isinstance(settings, str) else settings)
        code, _, error = command("anonymize", clip, "-o", "out", "--settings", path, *more)
        if code:
            assert (code, error.count("\n")) == (2, 1)
            assert not (tmp_path / "out").exists()
            return error
        return json.loads((tmp_path / "out/report.json").read_text())

    return call


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.encode(),
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.replace("\n", "\r\n").encode("utf-16"),
        PLAIN.replace("\n", "\r").strip().encode("cp1252"),
        PLAIN.replace("region", "Region").replace("30", '"30"').encode(),
    ],
)
def test_settings_apply_however_the_file_was_saved(anonymize, saved):
    report = anonymize(saved)
    look = report["look"]
    assert (look["region"], look["color"], look["quality"]) == ("half-body", "#ff00ff", 30)
    assert report["analysis"]["tracking"] is False


def test_command_line_comes_before_a_commands_table_and_that_before_the_top(anonymize):
    settings = f'{PLAIN}look_ahead = 2\n[anonymize]\nquality = 25\n[live]\ncolor = "#000001"'
    look = anonymize(settings, "--region", "body")["look"]
    assert (look["region"], look["color"], look["quality"]) == ("body", "#ff00ff", 25)


def test_paths_count_from_the_file_and_times_and_offsets_are_read(anonymize, tmp_path):
    (tmp_path / "room").mkdir()
    settings = 'work = "private"\nstart = 00:00:00.6\noffset = {cam = 0.2}'
    (camera,) = anonymize(settings, name="room/site.toml")["cameras"]
    assert camera["start"] == pytest.approx(0.4)
    assert (tmp_path / "room/private/manifest.json").is_file()


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ('regoin = "face"', "no setting 'regoin'. Did you mean 'region'?"),
        ('colour = "#ffffff"', "Did you mean 'color'?"),
        ("no-tracking = true", "Did you mean 'tracking'?"),
        ('[anonymise]\nregion = "face"', "Did you mean 'anonymize'?"),
        ("[live]\nsegmnet = 5", "Did you mean 'segment'?"),
        ("[live]\nkeep-audio = true", "no setting 'keep-audio'"),
        ('region = "nose"', "site.toml: bad region"),
        ("quality = 18.5", "bad quality"),
        ('region = ["face"]', "single value"),
        ('site = ""', "site is empty"),
        ("keep_audio = true\nkeep-audio = false", "set twice"),
        ("quality = 1\nquality = 2", "set twice"),
        ("region = face", "Put text in quotes"),
        ("color = #ff00ff", "Put text in quotes"),
        ("region = \u201cface\u201d", "straight quotes"),
        ("keep-audio = True", "small letters"),
        ("fps = 29,97", "decimal point"),
        ("region: face", "Write each setting"),
        ('site = "C:\\Users\\room"', "single quotes"),
        ('site = "C:\\new\\room"', "single quotes"),
        ('site = "salle-é"'.encode("cp1252"), "Save the file in UTF-8"),
        ("#" * 200_000, "over 100 kB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_settings_are_refused_with_the_cause(anonymize, settings, said):
    assert said in anonymize(settings)


def test_limit_that_a_command_lacks_is_not_dropped_in_silence(command, tmp_path):
    (tmp_path / "site.toml").write_text('end = "1:00"')
    told = command("batch", "archive", "-o", "out", "--settings", "site.toml")[2]
    assert "end is not used, since `orveil batch` has no such option" in told
