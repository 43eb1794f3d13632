"""Prints an evaluation, for people or as JSON."""

import json

from orveil.cli import terminal
from orveil.evaluation.failures import Failures
from orveil.evaluation.metrics import Measured, Part

_HEADINGS = ("F3", "Precision", "Recall", "Hard", "Holistic", "Threshold", "Labelled")


def as_json(parts: dict[Part, Measured | None], failures: Failures | None) -> None:
    content = {part: found.scores.model_dump() if found else None for part, found in parts.items()}
    print(json.dumps(content | (failures.model_dump() if failures else {}), indent=1))


def as_table(parts: dict[Part, Measured | None], failures: Failures | None) -> None:
    terminal.say(" " * 4 + "".join(f"{heading:>11}" for heading in _HEADINGS))
    for part, found in parts.items():
        values = found.scores.model_dump().values() if found else [None] * len(_HEADINGS)
        terminal.say(f"{part:4}" + "".join(f"{_cell(value):>11}" for value in values))
    if failures:
        terminal.say("")
        for pattern, count in failures.patterns:
            terminal.say(f"{pattern.replace('_', ' ').capitalize():22}{count:>6}")
        oracle = failures.oracle
        terminal.say(
            f"Oracle: {oracle.recall:.1%} of faces have a body box. Missed by detection "
            f"{oracle.missed_by_detection:.1%}, by pose {oracle.missed_by_pose:.1%}."
        )


def _cell(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
