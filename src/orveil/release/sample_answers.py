"""A recording's answers to the random sample: which still count, and the faces that were seen."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain

from orveil.core.corrections import (
    Hiding,
    SampledFrame,
    Uncovering,
)
from orveil.core.records import Doubt, DoubtKind
from orveil.redaction.apply_edits import time_span
from orveil.redaction.cover_plan import CoverPlan
from orveil.release import lapses
from orveil.release.edited_recording import EditedRecording, uncovers
from orveil.release.random_sample import RandomSample
from orveil.store import edit_log, frame_lookup
from orveil.store.camera_results import CONTENT_STAGES


class SampleAnswers:
    def __init__(self, recording: EditedRecording) -> None:
        self._edited = recording

    @cached_property
    def analysis_key(self) -> str:
        """A hash of what decides the covers of people, apart from the edits."""
        look = self._edited.work.manifest.look
        return self._edited.hash_with(
            [], look.region, look.style, look.margin, without=CONTENT_STAGES
        )

    @cached_property
    def basis(self) -> str:
        """A hash of what voids the sample. Added covers do not: its bound stays true."""
        return self._basis(self._edited.plans, *lapses.sample_voiders(self._edited.corrections))

    def _basis(self, plans: list[CoverPlan], *voiders: int) -> str:
        look, cuts = self._edited.work.manifest.look, [plan.cuts.spans for plan in plans]
        settings = [look.region, look.style, cuts] + [look.margin] * (look.margin != 1)
        chosen = [[c for _, c in plan.corrections if uncovers(c)] for plan in plans]
        return self._edited.hash_with(chosen, *settings, *voiders, without=["speech"])

    @cached_property
    def _answers(self) -> list[tuple[int, int, SampledFrame]]:
        """Every answer of any sample, with its camera and its edit."""
        return [
            (camera, edit, c)
            for camera, results in enumerate(self._edited.cameras)
            for edit, c in self._edited.applied.by_camera[results.camera.name]
            if isinstance(c, SampledFrame)
        ]

    def _is_void(self, answer: SampledFrame) -> bool:
        return answer.basis != self.basis

    def _is_of_this_analysis(self, edit: int, answer: SampledFrame) -> bool:
        if answer.analysis:
            return answer.analysis == self.analysis_key
        then = edit_log.ActiveCorrections(
            self._edited.corrections.active_before(edit), self._edited.cameras
        )
        plans = CoverPlan.per_camera(self._edited.cameras, self._edited.work.manifest.look, then)
        return answer.basis == self._basis(plans)

    @cached_property
    def sample(self) -> RandomSample:
        checked: dict[tuple[int, int], bool] = {}
        earlier_misses = 0
        for camera, edit, answer in self._answers:
            if not self._is_void(answer):
                checked[camera, answer.frame] = checked.get((camera, answer.frame)) or answer.missed
            elif answer.missed:
                earlier_misses += self._is_of_this_analysis(edit, answer)
        return RandomSample(
            frames=[results.timeline.frames for results in self._edited.cameras],
            checked=checked,
            seed=self._edited.corrections.seed,
            basis=self.basis,
            earlier_misses=earlier_misses,
            cut=list(self._cut_frames()),
            stills=self._edited.stills,
            name=self._edited.work.path.resolve().name,
        )

    def _cut_frames(self) -> Iterator[tuple[int, range]]:
        for camera, plan in enumerate(self._edited.plans):
            for span in plan.cuts.spans:
                yield camera, frame_lookup.numbers_in_span(plan.results, *span)

    @cached_property
    def faces_seen(self) -> list[tuple[int, Doubt, bool]]:
        """Each face's camera and doubt, and whether its frame may have been mended."""
        seen = []
        for camera, edit, answer in self._answers:
            if not answer.missed:
                continue
            results, time = self._edited.cameras[camera], answer.time
            if time is None:
                time = float(frame_lookup.frame_by_number(results, answer.frame).time.sum())
            mended = self._is_mended(camera, edit, answer, time)
            if answer.time is not None or not mended:  # an older review had no doubt to accept
                doubt = Doubt(
                    kind=DoubtKind.FACE_SEEN, start=time, end=time, time=time, weight=1,
                    detail=f"Cover the face in frame {answer.frame + 1}, and then accept this.",
                )  # fmt: skip
                seen.append((camera, doubt, mended))
        return seen

    def _is_mended(self, camera: int, edit: int, answer: SampledFrame, time: float) -> bool:
        if not self._is_of_this_analysis(edit, answer):
            return True
        later = (c for own, c in self._edited.plans[camera].corrections if own > edit)
        hidden = (c for c in later if isinstance(c, Hiding))
        restored = (
            c for c in self._edited.revoked_since(camera, edit) if isinstance(c, Uncovering)
        )
        return any(time_span(c).overlaps(time, time) for c in chain(hidden, restored))

    @property
    def unmended(self) -> list[tuple[int, Doubt]]:
        """The faces seen in the sample, on whose frames nothing more has been covered since."""
        return [(camera, doubt) for camera, doubt, mended in self.faces_seen if not mended]
