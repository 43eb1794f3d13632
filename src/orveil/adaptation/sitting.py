"""What the phases of one adaptation share: the footage, the clock and the verdicts so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from torch import nn

from orveil.adaptation import fitting
from orveil.adaptation.advice import Advice
from orveil.adaptation.album import Album, Picture
from orveil.adaptation.budget import Allowance, Budget
from orveil.adaptation.coverage import Coverage
from orveil.adaptation.examples import Example
from orveil.adaptation.schedules import Course, Plan
from orveil.adaptation.workshop import Workshop
from orveil.core.progress import Progress
from orveil.site.stored import Check
from orveil.views.sampling import spread

_LEAST_SECONDS = 1.0
_PLOTTED = 40  # points of a loss curve


@dataclass(frozen=True)
class Sitting:
    workshop: Workshop
    album: Album
    budget: Budget
    course: Course
    replay: list[Example]
    progress: Progress
    advice: Advice = field(default_factory=Advice)

    def save(self) -> None:
        self.workshop.save(self.budget.spent())

    def taught(self, pictures: Sequence[Picture]) -> list[Picture]:
        own = [picture for picture in pictures if not picture.clip.held_back]
        if not self.course.gap:
            return own
        return list({(p.camera, p.time // self.course.gap): p for p in own}.values())

    @staticmethod
    def held_back(pictures: Sequence[Picture], most: int) -> list[Picture]:
        own = [picture for picture in pictures if picture.clip.held_back]
        return [own[n] for n in spread(np.arange(len(own)), most)]

    def improved(
        self,
        name: str,
        model: nn.Module,
        loss: Callable[[Allowance], fitting.Loss],
        plan: Plan,
        examples: int,
        allowance: Allowance,
        before: Callable[[], Coverage],
        after: Callable[[], Coverage],
        least: float = 0.0,
        enough: float = 1.0,
    ) -> bool:
        """Trains `model`, and puts it back as it was if it covers less than before.

        Under `least` it is never kept. With `enough`, it need not match the earlier share.
        """
        checks, checkpoint = self.workshop.ledger.checks, self.workshop.path / f"{name}.pt"
        if name in checks:
            if checks[name].kept:
                fitting.restore(model, checkpoint)
            return checks[name].kept
        if not examples or (allowance.left < _LEAST_SECONDS and not checkpoint.exists()):
            return False
        start, earlier = self.budget.spent(), fitting.learnable(model)
        first = before()
        allowance = allowance.less(self.budget.spent() - start)  # the second check takes as long
        lesson = fitting.Lesson(
            name, model, loss(allowance), plan, examples, allowance, checkpoint, self.save
        )
        if not (losses := fitting.fit(lesson, self.progress)):
            return False
        second = after()
        if not (kept := second.replaces(first, enough) and second.covered >= least):
            model.load_state_dict(earlier, strict=False)
        checks[name] = Check(
            name=name,
            covered=(first.covered, second.covered),
            extra=(first.extra, second.extra),
            kept=kept,
            steps=len(losses),
            losses=[part.mean() for part in np.array_split(losses, min(len(losses), _PLOTTED))],
        )
        self.save()
        return kept
