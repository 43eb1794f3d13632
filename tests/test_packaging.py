import os
import subprocess
import sys
from pathlib import Path

from fakes import drawn

from orveil.io.media import pictures
from orveil.models import catalogue


def test_built_wheel_runs_outside_the_checkout_with_its_own_weights(tmp_path):
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site]
    subprocess.run([*pip, Path(__file__).parents[1]], check=True)
    for model in (*catalogue.BUILT_IN, catalogue.SCOPE):
        assert (site / "orveil/models/weights" / f"{model.name}.safetensors").is_file()
    assert (site / "orveil/models/weights" / catalogue.TEXT_LINES.files[0]).is_file()
    pictures.write(tmp_path / "room.png", drawn(size=(96, 64)))
    script = "import orveil.cli; print(orveil.__file__); orveil.cli.main()"
    printed = subprocess.check_output(
        [sys.executable, "-c", script, "images", "room.png", "-o", "out"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        text=True,
    )
    assert printed.startswith(str(site))
    assert (tmp_path / "out/room.png").is_file()
    assert (site / "orveil/py.typed").is_file()
