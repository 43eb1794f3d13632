"""`report.html`: what was learned from, and what came of it. It holds no picture of the footage."""

import io
from html import escape

import numpy as np
from matplotlib.figure import Figure

from orveil.site.stored import Check

_STYLE = (
    "body{font:16px/1.5 system-ui,sans-serif;max-width:52em;margin:2em auto;padding:0 1em}"
    "td,th{padding:.2em 1.5em .2em 0;text-align:left}svg{width:100%;height:auto}"
)
_METHOD = (
    "There are no labels, so each model is checked against pseudo labels of footage that it was "
    "not taught. It is kept only if it covers at least as much as the one before it, with few more "
    "extra boxes. The student is compared with the large head model. These shares say how well "
    "the models agree, and not how many faces are hidden."
)


def page(facts: dict[str, str], checks: list[Check], notices: list[str]) -> str:
    results = [["Model", "Covered, before", "After", "Extra, before", "After", "Kept"]]
    for check in checks:
        shares = [f"{share:.1%}" for share in (*check.covered, *check.extra)]
        results.append([check.name, *shares, "yes" if check.kept else "no"])
    return "\n".join(
        [
            f'<!doctype html><html lang="en"><meta charset="utf-8"><style>{_STYLE}</style>',
            "<title>orveil adapt</title><h1>Adaptation report</h1>",
            *(f"<p><strong>{escape(notice)}</strong></p>" for notice in notices),
            _table([list(fact) for fact in facts.items()]),
            f"<h2>Checks</h2><p>{_METHOD}</p>",
            _table(results),
            _plots(checks) if checks else "",
        ]
    )


def _table(rows: list[list[str]]) -> str:
    lines = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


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
