"""What cameras and their outputs are called."""

import logging

from orveil.core.records import Camera
from orveil.media.pictures import as_text, output_name

log = logging.getLogger("orveil")


def named(found: list[Camera], neutral: bool) -> list[Camera]:
    """Numbers the repeats. A parent folder's name could be a patient's, so it is not used."""
    stems = [as_text(camera.name) for camera in found]
    names = numbered([(stem, "") for stem in stems], set())
    if neutral:
        return [_neutral(c, n, own) for n, (c, own) in enumerate(zip(found, names, strict=True), 1)]
    wanted = [
        (stem if camera.kind == "picture" else name, _suffix(camera))
        for camera, stem, name in zip(found, stems, names, strict=True)
    ]
    outputs = numbered(wanted, {"report.json", "sha256sums"})
    for camera, output in zip(found, outputs, strict=True):
        if output != camera.output:
            log.warning(
                "%s: its name is taken or unusable, so it is written as %s.", camera.path, output
            )
    return [
        camera.model_copy(update={"name": name, "output": output})
        for camera, name, output in zip(found, names, outputs, strict=True)
    ]


def _neutral(camera: Camera, number: int, source_name: str) -> Camera:
    name = f"{number:06}" if camera.kind == "picture" else f"camera-{number}"
    names = {"name": name, "output": name + _suffix(camera).lower(), "source_name": source_name}
    return camera.model_copy(update=names)


def _suffix(camera: Camera) -> str:
    return {"picture": output_name(camera.path).suffix, "video": ".mp4", "folder": ""}[camera.kind]


def numbered(wanted: list[tuple[str, str]], taken: set[str]) -> list[str]:
    # Without regard to case, as Windows and macOS compare names.
    asked_for = {(stem + suffix).casefold() for stem, suffix in wanted}
    names = []
    for stem, suffix in wanted:
        name, number = stem + suffix, 1
        while name.casefold() in taken or (number > 1 and name.casefold() in asked_for):
            number += 1
            name = f"{stem}-{number}{suffix}"
        taken.add(name.casefold())
        names.append(name)
    return names
