"""Pictures as phones, sensors and scanners save them."""

import numpy as np
import pytest
from fakes import ROOM, SKIN, clear_frames, drawn, near, read_video, run, walk
from PIL import Image

from orveil.io.media import pictures

_MAKE, _ORIENTATION = 0x010F, 0x0112


@pytest.mark.parametrize(("kind", "written"), [("HEIC", "jpg"), ("avif", "jpg"), ("gif", "png")])
def test_picture_is_covered_and_loses_its_metadata(tmp_path, out, kind, written):
    (folder := tmp_path / "photos").mkdir()
    (tags := Image.Exif())[_MAKE] = "Meier's phone"
    Image.fromarray(drawn((160, 40))).save(folder / f"a.{kind}", exif=tags, comment="Meier")
    Image.fromarray(drawn((160, 40))).save(folder / "b.jpg")
    assert b"Meier" in (folder / f"a.{kind}").read_bytes()
    run([folder], out, stills=True)
    assert {path.name for path in out.iterdir()} == {f"a.{written}", "b.jpg", "report.json"}
    rgb = pictures.read(out / f"a.{written}")
    assert (near(rgb, SKIN).any(), near(rgb, ROOM, 12).mean() > 0.85) == (False, True)
    assert b"Meier" not in (out / f"a.{written}").read_bytes()


def test_heic_of_a_turned_phone_is_turned_once(tmp_path):
    (tags := Image.Exif())[_ORIENTATION] = 6
    upright = drawn((100, 40))
    Image.fromarray(np.rot90(upright)).save(tmp_path / "a.heic", exif=tags.tobytes(), quality=95)
    assert np.abs(pictures.read(tmp_path / "a.heic") - upright.astype(int)).mean() < 3


def test_animated_gif_is_a_video(tmp_path, out):
    first, *rest = map(Image.fromarray, walk(1, 10))
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=100)
    run([tmp_path / "a.gif"], out)
    assert (len(read_video(out / "a.mp4")[1]), clear_frames(out / "a.mp4")) == (10, [])


@pytest.mark.parametrize("bits", [10, 12])
def test_hot_pixel_does_not_darken_a_deep_picture(tmp_path, bits):
    shades = np.tile(np.arange(256, dtype=np.uint16), (40, 1))
    values = shades << bits - 8
    values[7, 7] = 65535
    Image.fromarray(values).save(tmp_path / "a.tiff")
    assert (pictures.read(tmp_path / "a.tiff")[10:, :, 0] == shades[10:]).all()


@pytest.mark.parametrize("verb", ["anonymize", "images"])
@pytest.mark.parametrize("given", ["series", "series/IM0001"])
def test_dicom_is_refused_with_the_cure(command, tmp_path, verb, given):
    (tmp_path / "series").mkdir()
    (tmp_path / "series/IM0001").write_bytes(bytes(128) + b"DICM" + bytes(99))
    code, _, told = command(verb, given, "-o", "out")
    assert (code, "a DICOM file" in told, "dcmj2pnm" in told) == (2, True, True)
