import errno
import json
from pathlib import Path

import pytest
from fakes import Killed, drawn, run, walk, write_video

from orveil import InputError
from orveil.core.files import sha256
from orveil.io.media import pictures
from orveil.release import rendering


def contents(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


def test_output_holds_the_media_and_a_report_with_no_paths(clip, out, tmp_path):
    source = clip.read_bytes()
    run([clip], out)
    assert set(contents(out)) == {"cam.mp4", "report.json"}
    text = (out / "report.json").read_text()
    assert tmp_path.name not in text
    assert json.loads(text)["files"] == {"cam.mp4": sha256(out / "cam.mp4")}
    assert json.loads(text)["reviewed"] is False
    assert clip.read_bytes() == source


def test_new_render_removes_the_last_ones_files_and_no_others(clip, out, tmp_path):
    (tmp_path / "stills").mkdir()
    pictures.write(tmp_path / "stills/1.png", drawn((100, 40)))
    run([tmp_path / "stills", write_video(tmp_path / "old.mp4", walk(0.2))], out)
    (out / "notes.txt").write_text("mine")
    run([clip], out, work=tmp_path / "another.work")
    assert {path.name for path in out.iterdir()} == {"cam.mp4", "notes.txt", "report.json"}


@pytest.mark.parametrize("name", ["cam.mp4", "report.json"])
def test_file_that_orveil_did_not_write_is_not_overwritten(clip, out, name):
    run([clip], out)
    (out / name).write_text("{}")
    before = contents(out)
    with pytest.raises(InputError, match=f"{name}: in the way"):
        run([clip], out)
    assert contents(out) == before


def test_report_cannot_make_orveil_delete_outside_the_output(clip, out):
    out.mkdir()
    listing = {"orveil": "0.1.0", "files": {"../cam.mp4": sha256(clip), str(clip): sha256(clip)}}
    (out / "report.json").write_text(json.dumps(listing))
    run([clip], out)
    assert clip.exists()


def test_source_inside_the_output_is_refused(clip, tmp_path):
    with pytest.raises(InputError, match="inside the output folder"):
        run([clip], tmp_path)


@pytest.mark.parametrize("work", ["out", "out/work", "."])
def test_work_folder_and_output_must_be_apart(clip, out, tmp_path, work):
    with pytest.raises(InputError, match="must be apart"):
        run([clip], out, work=tmp_path / work)


def test_full_disk_while_painting_leaves_the_last_render_whole(clip, out, monkeypatch):
    run([clip], out)
    before, left, paint = contents(out), iter(range(20)), rendering.paint

    def paint_until_full(*arguments):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return paint(*arguments)

    monkeypatch.setattr(rendering, "paint", paint_until_full)
    with pytest.raises(OSError, match="No space"):
        run([clip], out, region="body")
    assert contents(out) == before


def test_run_killed_between_the_media_and_the_report_can_be_repeated(clip, out, monkeypatch):
    replace = Path.replace

    def die_at_the_report(path, target):
        if target.name == "report.json":
            raise Killed
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", die_at_the_report)
        with pytest.raises(Killed):
            run([clip], out)
    assert set(contents(out)) == {"cam.mp4"}
    run([clip], out, region="body")
    assert set(contents(out)) == {"cam.mp4", "report.json"}


def test_work_folder_cannot_land_in_an_earlier_output(clip, out):
    run([clip], out)
    with pytest.raises(InputError, match="sensitive"):
        run([clip], out / "blur")


def test_output_on_another_mount_is_staged_where_a_move_works(clip, out, monkeypatch):
    rename = Path.rename

    def within_the_output_only(path, target):
        if target.parent != out:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", within_the_output_only)
    run([clip], out)
    assert {path.name for path in out.iterdir()} == {"cam.mp4", "report.json"}
