"""Which cameras have sound that is released, and the clips of it that the page plays."""

from functools import lru_cache

from orveil.core.errors import InputError
from orveil.core.records import Camera
from orveil.core.timing import Spans
from orveil.io.media.audio_decoding import audio_layout
from orveil.io.media.sound import wav_clip
from orveil.release.review_status import ReviewStatus
from orveil.review.recording import Recording

MAX_CLIP_SECONDS = 60
NO_SOUND = "No sound is released there. Sound is kept only by a render with --keep-audio."


def keeps_sound(status: ReviewStatus) -> bool:
    """Returns whether the last run asked for sound. Only then is speech sought."""
    rendered = status.history.rendered
    return bool(rendered and rendered.keep_audio) or any("speech" in c for c in status.cameras)


@lru_cache(1024)
def _has_track(camera: Camera, sha256: str) -> bool:
    return audio_layout(camera) is not None


def is_audible(status: ReviewStatus, camera: int) -> bool:
    """Returns whether a camera has sound, and a render from the page would keep it."""
    results = status.cameras[camera]
    try:
        return keeps_sound(status) and _has_track(results.camera, results.sha256)
    except (InputError, OSError):  # its source is gone, which its pictures say
        return True


def released_silences(status: ReviewStatus, camera: int) -> Spans:
    """Returns what is silent in the files, or will be if they need a new render.

    An older release left the sound under a blackout, and its render is still current.
    """
    rendered = status.history.rendered
    if rendered and not rendered.silences and status.render != "stale":
        return Spans()
    return status.plans[camera].silences


def clip(recording: Recording, camera: int, start: float, end: float, is_source: bool) -> bytes:
    """Returns a span as a WAV file. As released, it is silent where it is silenced or cut."""
    results, status = recording.results(camera), recording.status
    if not is_audible(status, camera):
        raise InputError(NO_SOUND)
    if not 0 < end - start <= MAX_CLIP_SECONDS:
        raise InputError(f"A clip must end after it starts, within {MAX_CLIP_SECONDS} seconds.")
    silent = released_silences(status, camera).spans + status.plans[camera].cuts.spans
    return wav_clip(results.camera, start, end, Spans() if is_source else Spans.of(silent))
