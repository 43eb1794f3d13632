"""Plots the precision-recall curves."""

from collections.abc import Mapping
from pathlib import Path

from orveil.core.errors import InputError
from orveil.core.files import atomic_write
from orveil.evaluation.metrics import EvalPart, Measurement

_FORMATS = ("png", "svg", "pdf")
# Dashes, because the curves of faces and eyes often coincide.
_DASHES = {EvalPart.BODY: "-", EvalPart.FACE: "--", EvalPart.EYES: ":"}


def check_suffix(path: Path) -> None:
    if path.suffix.lower()[1:] not in _FORMATS:
        raise InputError(f"{path}: a plot's name must end in .{', .'.join(_FORMATS)}.")


def save_curves(parts: Mapping[EvalPart, Measurement | None], path: Path) -> None:
    from matplotlib.figure import Figure  # slow to import

    figure = Figure(figsize=(6, 5), dpi=150, layout="constrained")
    axes = figure.subplots()
    for part, measured in parts.items():
        if measured:
            curve, best = measured.curve, measured.scores
            label = f"{part}: F3 {best.f3:.3f}"
            (line,) = axes.plot(curve.recall, curve.precision, _DASHES[part], label=label)
            axes.plot(best.recall, best.precision, "o", color=line.get_color())
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.02), ylim=(0, 1.02))
    axes.set_title("A dot marks the threshold with the best F3")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left")
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix.lower()[1:])
