"""What the release before the built-in network stored. Never write these samples anew."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from fakes import drawn
from safetensors.numpy import save_file

from orveil.core import skeleton
from orveil.core.corrections import AcceptedDoubt
from orveil.core.files import sha256
from orveil.core.protocols import Frame
from orveil.core.settings import Region
from orveil.core.tables import Poses, Tracks
from orveil.models import site_store
from orveil.models.general import GeneralModels
from orveil.models.site_models import SiteModels
from orveil.redaction import camera_doubts
from orveil.redaction.cover_plan import CoverPlan
from orveil.release.review_status import ReviewStatus
from orveil.store import edit_log
from orveil.store.work_folder import WorkFolder

STORED = Path(__file__).parents[1] / "stored"
FRAME = Frame(0, 0.0, drawn((160, 40)))


@pytest.fixture
def cameras(tmp_path):
    """What that release's real models found in two of the demo's cameras."""
    return WorkFolder(
        shutil.copytree(STORED / "version-2-real/work", tmp_path / "work")
    ).finished_cameras()


@pytest.mark.parametrize("region", Region)
def test_old_folder_gives_the_covers_that_its_reviewer_saw(cameras, region):
    then = np.load(STORED / "version-2-real/covers.npz")
    for view in cameras:
        covers = CoverPlan(view, region).chunk(0)[1]
        now = np.column_stack([covers.frame, covers.box, covers.shape, covers.doubtful])
        np.testing.assert_allclose(now, then[f"{view.camera.name} {region}"], atol=0.01)


@pytest.mark.parametrize("begun", [False, True])
def test_old_folder_keeps_its_doubts_only_if_their_review_has_begun(cameras, tmp_path, begun):
    work, then = tmp_path / "work", [camera_doubts.read_cached(view, 4) for view in cameras]
    accepted = AcceptedDoubt(camera=cameras[0].camera.name, **vars(then[0][0]))
    edit = edit_log.add(work, cameras, "Accepted", [accepted]).model_dump(mode="json")
    older = {"version": 2, "edits": [edit | {"by": None}] * begun, "format": "orveil-corrections"}
    (work / edit_log.EDITS_FILE).write_text(json.dumps(older))
    doubts = ReviewStatus(WorkFolder(work)).doubts
    older_kinds = [group.lead.kind == "stage-off" for group in doubts.groups]
    assert (all(older_kinds), any(older_kinds)) == (begun, begun)
    assert doubts.open_count == len(doubts.groups) - begun


@pytest.fixture(scope="module")
def old_site(tmp_path_factory):
    """With the layout of that release's decoders, and weights that see heads everywhere."""
    site = shutil.copytree(STORED / "site-version-1", tmp_path_factory.mktemp("old") / "site")
    manifest, rng = json.loads((site / site_store.MANIFEST).read_text()), np.random.default_rng(0)
    for name, shapes in json.loads((STORED / "site-version-1-decoders.json").read_text()).items():
        weights = {key: np.float32(rng.normal(0, 0.02, shape)) for key, shape in shapes.items()}
        weights["spread"] += 1
        weights["out.2.bias"][:4] = 8
        save_file(weights, site / name)
        manifest["files"][name] = sha256(site / name)
    (site / site_store.MANIFEST).write_text(json.dumps(manifest))
    return site


def test_old_sites_decoders_still_have_their_say(old_site):
    general = GeneralModels()
    large = SiteModels(old_site, site_store.read_manifest(old_site), general).teacher
    assert len(large.search_heads(FRAME, 10, only_finer=True)) > 20
    assert not len(general.search_heads(FRAME, 10, only_finer=True))
    body = Poses.upright(Tracks([0], [0], [[145, 31, 176, 141]], [0.9], [1], [0], [True]))
    points = large.refine_poses(FRAME, body).points[0, skeleton.WRISTS]
    assert (points != body.points[0, skeleton.WRISTS]).all()
    named = GeneralModels(pose=str(old_site / site_store.KEYPOINTS))
    np.testing.assert_array_equal(
        named.refine_poses(FRAME, body).points[0, skeleton.WRISTS], points
    )
