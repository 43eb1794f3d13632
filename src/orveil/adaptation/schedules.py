"""How long, how fast and how deeply each model is trained."""

from dataclasses import dataclass

from orveil.core.settings import Schedule


@dataclass(frozen=True)
class Plan:
    """`epochs`: at most. `slower_from`: the share of them from which the rate is a tenth.

    Without that, the rate falls steadily. `anchor`: the pull back to the first weights, per unit
    of rate, which keeps a model from forgetting.
    """

    rate: float
    epochs: int
    batch: int
    slower_from: float | None = None
    anchor: float = 0.0


@dataclass(frozen=True)
class Course:
    """`frozen`: early layers stay as they are. `gap`: the least seconds between taught pictures."""

    frozen: bool
    gap: float
    most_pictures: int
    detector: Plan
    heads: Plan
    student: Plan


COURSES = {
    Schedule.BUDGET: Course(
        frozen=True,
        gap=0.0,
        most_pictures=3000,
        detector=Plan(3e-4, 8, 4, anchor=1.0),
        heads=Plan(2e-4, 6, 4, anchor=5.0),
        student=Plan(2e-3, 120, 8),
    ),
    # The paper has no head model, and gives neither batches nor the student's rate.
    Schedule.PAPER: Course(
        frozen=False,
        gap=10.0,
        most_pictures=500_000,
        detector=Plan(2e-4, 12, 8, slower_from=10 / 12, anchor=1.0),
        heads=Plan(2e-4, 12, 8, slower_from=10 / 12, anchor=5.0),
        student=Plan(1e-3, 120, 16),
    ),
}
