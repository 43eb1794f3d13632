"""`report.html`: what was learned from, and what came of it. It holds no picture of the footage."""

import io

import numpy as np
from matplotlib.figure import Figure

from orveil.formats import html
from orveil.site.stored import Check

_METHOD = (
    "There are no labels, so each model is checked against pseudo labels of footage that it was "
    "not taught. It is kept only if it covers at least as much as the one before it, with few more "
    "extra boxes. The student is compared with the large network. These shares say how well "
    "the models agree, and not how many faces are hidden."
)


def page(facts: dict[str, str], checks: list[Check], notices: list[str]) -> str:
    heading = ["Model", "Covered, before", "After", "Extra, before", "After", "Kept"]
    results = [
        [c.name, *(f"{share:.1%}" for share in (*c.covered, *c.extra)), "yes" if c.kept else "no"]
        for c in checks
    ]
    parts = [
        *(html.tag("p", notice, "warning") for notice in notices),
        html.facts(facts),
        html.tag("h2", "Checks"),
        html.tag("p", _METHOD),
        html.table(heading, results),
        _plots(checks) if checks else "",
    ]
    return html.page("Adaptation report", parts)


def _plots(checks: list[Check]) -> str:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    bars, curves = figure.subplots(1, 2)
    places = np.arange(len(checks))
    for side, label in enumerate(("before", "after")):
        bars.barh(places + 0.4 * side - 0.2, [c.covered[side] for c in checks], 0.4, label=label)
    bars.set(
        yticks=places, yticklabels=[c.name for c in checks], xlim=(0, 1), title="Covered, held back"
    )
    bars.invert_yaxis()
    bars.legend(loc="lower left")
    for check in checks:
        relative = np.divide(check.losses, check.losses[0])
        curves.plot(np.linspace(0, 1, len(relative)), relative, label=check.name)
    curves.set(
        title="Loss, as a share of the first", xlabel="Share of the training", ylim=(0, None)
    )
    curves.legend()
    figure.savefig(
        drawn := io.StringIO(),
        format="svg",
        metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")),
    )
    return drawn.getvalue()[drawn.getvalue().index("<svg") :]
