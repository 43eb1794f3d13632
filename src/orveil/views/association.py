"""Learns, from the recording itself, the way of association that the user chose."""

from dataclasses import dataclass

from orveil.core.progress import Progress
from orveil.core.records import Ties
from orveil.core.settings import Association
from orveil.views import findings
from orveil.views.by_relations import ByRelations
from orveil.views.findings import Wording
from orveil.views.retiming import surveyed
from orveil.views.sampling import View
from orveil.views.window import Associator

ONE_CAMERA = "Cross-view recovery is off: there is only one camera."


@dataclass(frozen=True)
class Learned:
    """`views` have the clocks that were found."""

    views: list[View]
    associator: Associator
    ties: list[Ties]


def learn(
    views: list[View], way: Association, reach: float, wording: Wording, progress: Progress
) -> Learned:
    """`reach`: how far a clock may be out. The paper's network takes the clocks as they are."""
    if way is Association.MIXTURE:
        found = surveyed(views, reach, progress)
        return Learned(found.views, ByRelations(found.related), findings.ties(found, wording))

    from orveil.views import by_network, self_mva  # importing PyTorch takes seconds

    network = by_network.ByNetwork.learned(views, self_mva.PRESETS[way], progress)
    names = [view.name for view in views]
    ties = [
        Ties(offset=view.offset, partners=[name for name in names if name != view.name])
        if network
        else Ties(offset=view.offset, notices=[findings.too_little(names)])
        for view in views
    ]
    return Learned(views, network or ByRelations({}), ties)
