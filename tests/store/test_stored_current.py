"""Work folders of versions 3 and 4, and a site of version 2. Never write these samples anew."""

import json
import shutil
from pathlib import Path

import numpy as np
from contents import loudness
from fakes import drawn, near, run
from reviewing import Reviewer
from safetensors.numpy import save_file
from store.test_stored_review import MAGENTA, filled

from orveil.core.files import sha256
from orveil.core.protocols import Frame
from orveil.io.media import pictures
from orveil.models import site_store
from orveil.models.general import GeneralModels
from orveil.models.site_models import SiteModels

STORED = Path(__file__).parents[1] / "stored"


def test_work_folder_keeps_its_sign_off_margin_keep_zone_and_removal(command, tmp_path):
    shutil.copytree(STORED / "version-3", tmp_path, dirs_exist_ok=True)
    assert Reviewer(tmp_path / "work").get()["status"]["signed_by"] == "Reviewer"
    assert command("render", "work", "-o", "again")[0] == 0
    signed, again = filled(tmp_path / "out/a.mp4"), filled(tmp_path / "again/a.mp4")
    assert (signed != again).mean(axis=(1, 2)).max() < 0.001
    report = json.loads((tmp_path / "again/report.json").read_text())
    assert (report["edits"], report["look"]["margin"]) == ({"keep": 1, "removal": 1}, 1.5)


def test_picture_keeps_its_margins_until_it_is_analysed_again(command, tmp_path):
    shutil.copytree(STORED / "version-3-picture", tmp_path, dirs_exist_ok=True)
    assert command("render", "work", "-o", "again")[0] == 0
    run([tmp_path / "one.png"], "anew", stills=True, work="work", color="#ff00ff")
    then, again, anew = (pictures.read(tmp_path / f"{n}/one.png") for n in ("out", "again", "anew"))
    assert (then == again).all()
    assert near(anew, MAGENTA).sum() > 1.2 * near(then, MAGENTA).sum()


def test_video_keeps_its_margins_until_it_is_analysed_again(command, tmp_path):
    shutil.copytree(STORED / "version-4-rules-2", tmp_path, dirs_exist_ok=True)
    assert command("render", "work", "-o", "again")[0] == 0
    run([tmp_path / "a.mp4"], "anew", work="work", color="#ff00ff")
    then, again, anew = (filled(tmp_path / f"{name}/a.mp4") for name in ("out", "again", "anew"))
    assert (then != again).sum() < 0.2 * (then != anew).sum()
    assert anew.sum() > then.sum()


def test_cut_heads_and_small_heads_keep_their_covers_until_analysed_again(command, tmp_path):
    shutil.copytree(STORED / "version-4-rules-3", tmp_path, dirs_exist_ok=True)
    assert command("render", "work", "-o", "again")[0] == 0
    run([tmp_path / "a.mp4"], "anew", work="work", color="#ff00ff")
    then, again, anew = (filled(tmp_path / f"{name}/a.mp4") for name in ("out", "again", "anew"))
    assert (then != again).sum() < 0.2 * (then != anew).sum()

    assert command("render", "picture-work", "-o", "picture-again")[0] == 0
    run([tmp_path / "one.png"], "picture-anew", stills=True, work="picture-work", color="#ff00ff")
    then, again, anew = (
        pictures.read(tmp_path / f"picture-{name}/one.png") for name in ("out", "again", "anew")
    )
    assert (then == again).all()
    assert near(anew, MAGENTA)[:, 100:].sum() < near(then, MAGENTA)[:, 100:].sum()


def test_work_folder_keeps_its_roles_text_screens_silences_and_blackouts(command, tmp_path):
    shutil.copytree(STORED / "version-4", tmp_path, dirs_exist_ok=True)
    assert Reviewer(tmp_path / "work").get()["status"]["signed_by"] == "Reviewer"
    assert command("render", "work", "-o", "again", "--keep-audio")[0] == 0
    for name in ("room.mp4", "lap.mp4"):
        signed, again = filled(tmp_path / "out" / name), filled(tmp_path / "again" / name)
        assert signed.any(axis=(1, 2)).all()
        assert (signed != again).mean(axis=(1, 2)).max() < 0.001
    spans = (0.1, 0.4), (1.1, 1.4), (2.45, 2.65)  # kept, speech, and silenced by a reviewer
    heard = [loudness(tmp_path / "again/room.mp4", *span) > 0.01 for span in spans]
    assert heard == [True, False, False]
    report = json.loads((tmp_path / "again/report.json").read_text())
    assert report["edits"] == {"silence": 1, "inside": 1}
    assert report["look"]["hide"] == ["text", "screens", "speech"]


def test_sites_network_takes_the_place_of_the_built_in_one(tmp_path):
    """The network is too large to keep, so its layout is. These weights see heads everywhere."""
    site = shutil.copytree(STORED / "site-version-2", tmp_path / "site")
    shapes = json.loads((STORED / "site-version-2-network.json").read_text())
    weights = {name: np.full(shape, 0.001, np.float32) for name, shape in shapes.items()}
    weights |= {name: np.ones_like(weights[name]) for name in shapes if name.endswith("_var")}
    weights["decoder.fine.bias"][0] = 8
    save_file(weights, site / site_store.NETWORK)
    manifest = json.loads((site / site_store.MANIFEST).read_text())
    manifest["files"][site_store.NETWORK] = sha256(site / site_store.NETWORK)
    (site / site_store.MANIFEST).write_text(json.dumps(manifest))
    general, frame = GeneralModels(full_precision=True), Frame(0, 0.0, drawn())
    tuned = SiteModels(site, site_store.read_manifest(site), general).teacher
    assert len(tuned.detect([frame]).heads) > 20 > len(general.detect([frame]).heads)
