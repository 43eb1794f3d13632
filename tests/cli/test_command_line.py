"""Everything that the commands do without a model."""

import json
import os
import subprocess
import sys
import wave

import pytest
from fakes import clear_frames, drawn, run

import orveil
from orveil.io.media import pictures


@pytest.fixture
def bad_inputs(tmp_path, clip):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "bare").mkdir()
    (tmp_path / "notes.txt").write_text("Some notes on the operation.\n" * 200)
    (tmp_path / "text.mp4").write_text("not a video")
    (tmp_path / "text.jpg").write_text("not a picture")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile cam.mp4\n")
    (tmp_path / "half.mp4").write_bytes(clip.read_bytes()[:2000])
    pictures.write(tmp_path / "one.png", drawn())
    with wave.open(str(tmp_path / "sound.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))


@pytest.mark.usefixtures("bad_inputs")
@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("anonymize cam.mp4 gone.mp4", "gone.mp4: no such file"),
        ("anonymize empty.mp4", "empty.mp4: the file is empty"),
        ("anonymize bare", "bare: holds no pictures"),
        ("anonymize notes.txt", "notes.txt: holds no video"),
        ("anonymize sound.wav", "sound.wav: holds no video"),
        ("anonymize list.mp4", "list.mp4: "),
        ("anonymize text.mp4", "text.mp4: not a readable video"),
        ("anonymize half.mp4", "half.mp4: not a readable video"),
        ("anonymize one.png", "one.png: a picture, not a video"),
        ("anonymize cam.mp4 --color red", "Bad color 'red'"),
        ("anonymize cam.mp4 --fps 0", "Bad fps"),
        ("anonymize cam.mp4 --fps nan", "Bad fps"),
        ("anonymize cam.mp4 --smallest-head 3", "Bad smallest-head"),
        ("anonymize cam.mp4 --offset 2", "NAME=SECONDS"),
        ("anonymize cam.mp4 --offset cam=1,5", "'1,5'"),
        ("anonymize cam.mp4 --offset other=1", "names no camera"),
        ("anonymize cam.mp4 --start 1,5", "Bad start '1,5'"),
        ("anonymize cam.mp4 --start 0:75", "Bad start"),
        ("anonymize cam.mp4 --start 2", "no frame between"),
        ("anonymize cam.mp4 --start 1 --end 0.5", "after the start"),
        ("anonymize cam.mp4 --quality 0", "Bad quality"),
        ("live gone.mp4", "gone.mp4: not a file"),
        ("live text.mp4", "text.mp4: not a readable video"),
        ("live list.mp4", "list.mp4: "),
        ("live ftp://127.0.0.1/a", "Source 1: an address must begin"),
        ("live cam.mp4 --look-ahead 60", "Bad look-ahead"),
        ("live cam.mp4 -o other", "Give -o once"),
        ("live cam.mp4 --report notes.txt", "needs a new file"),
        ("live cam.mp4 --role lap=endoscope", "names no camera: 'lap'"),
        ("live cam.mp4 --hide names", "Bad hide"),
        ("adapt cam.mp4 --role cam=endoscope", "Give a camera of the room"),
        ("images cam.mp4", "cam.mp4: not a picture"),
        ("images text.jpg", "text.jpg: not a readable picture"),
        ("render bare", "bare: not a work folder"),
        ("export gone", "gone: not a work folder"),
    ],
)
def test_bad_input_gets_one_line_and_exit_2_and_writes_nothing(command, tmp_path, words, said):
    before = set(tmp_path.rglob("*"))
    code, _, error = command(*words.split(), "-o", "out")
    assert (code, error.count("\n")) == (2, 1)
    assert said in error
    assert set(tmp_path.rglob("*")) == before


def test_name_is_printed_as_text(command):
    _, _, error = command("anonymize", "[red]\x1b[2J\n:smile:.mp4", "-o", "out")
    assert error.startswith(r"Error: [red]\x1b[2J\n:smile:.mp4: no such file")


@pytest.mark.parametrize(
    "name", ["anonymize", "images", "demo", "models", "render", "export", "live"]
)
def test_every_command_has_help(command, name):
    code, printed, _ = command(name, "--help")
    assert code == 0
    assert printed.startswith(f"Usage: orveil {name}")


def test_render_and_export_run_no_model(command, clip, out, tmp_path):
    run([clip], out)
    assert command("render", "out.work", "-o", "out", "--region", "body")[0] == 0
    assert json.loads((out / "report.json").read_text())["look"]["region"] == "body"
    assert clear_frames(out / "cam.mp4") == []
    assert command("export", "out.work", "--format", "mot", "-o", "mot")[0] == 0
    assert len((tmp_path / "mot/cam.txt").read_text().splitlines()) == 30


def test_the_command_line_starts_without_pytorch():
    script = "import sys, orveil.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_python_callers_get_the_same_checks(clip, out):
    with pytest.raises(orveil.InputError, match="Bad region 'nose'"):
        orveil.anonymize([clip], out, region="nose")
    with pytest.raises(orveil.InputError, match="No input"):
        orveil.anonymize([], out)


def test_export_replaces_only_an_export_and_stays_out_of_the_output(command, clip, out, tmp_path):
    run([clip], out)
    assert [command("export", "out.work", "-o", to)[0] for to in ("mot", "mot", "out")] == [0, 0, 2]
    (tmp_path / "mot/cam.txt").write_text("1,1,10,10,20,50,1,-1,-1,-1\n")
    assert command("export", "out.work", "-o", "mot")[0] == 2
    assert (tmp_path / "mot/cam.txt").read_text().startswith("1,1,10,10,")


def test_name_that_the_terminal_cannot_show_is_no_error(orveil_command, clip, out, tmp_path):
    run([clip], out)
    plain = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = orveil_command("export", f"{out}.work", "-o", tmp_path / "café", env=plain)
    assert (done.returncode, done.stdout[-8:]) == (0, "caf\\xe9\n")


@pytest.mark.parametrize(
    "given",
    [{"cameras": [drawn()]}, {"cameras": drawn()}, {"cameras": None}, {"output": 3}, {"zones": []}],
)
def test_python_call_refuses_what_is_no_path(clip, out, given):
    with pytest.raises(orveil.InputError, match="takes paths"):
        orveil.anonymize(**{"cameras": [clip], "output": out} | given)
