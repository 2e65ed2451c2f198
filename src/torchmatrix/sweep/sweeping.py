"""One sweep: list what there is, ask every build, and rule Python out where it changes."""

from collections.abc import Sequence

import msgspec

from torchmatrix.builds.build import Build, Offer
from torchmatrix.builds.selection import Selection
from torchmatrix.changes.controls import find_controls, measure_controls
from torchmatrix.environments.engine import Engine
from torchmatrix.errors import BadRequest
from torchmatrix.probe.processor import this_processor
from torchmatrix.sweep.asking import SweptBuild, ask_builds
from torchmatrix.sweep.catalogue import catalogue_for
from torchmatrix.sweep.history import alters_behaviour, changes_of
from torchmatrix.sweep.table import Table
from torchmatrix.sweep.tabulating import entry_of


def run_sweep(selection: Selection, only: Sequence[str], engine: Engine, timeout: float) -> Table:
    """The selected builds are one series, whatever their sources."""
    offers = sorted(selection.offers, key=lambda offer: offer.build.release)
    if not offers:
        raise BadRequest("this shard has no build, so there is nothing to sweep")
    engine.approve_download(offers)
    catalogue = catalogue_for(offers, only, engine)
    swept: dict[Build, SweptBuild] = {}
    builds = [offer.build for offer in offers]
    head = Table(
        processor=this_processor(),
        listed_by=catalogue.listed_by,
        builds=builds,
        holes=catalogue.holes,
    )

    def measure(chosen: Sequence[Offer]) -> None:
        ask_builds(chosen, catalogue.subjects, swept, engine, timeout)

    def tabulate() -> Table:
        return msgspec.structs.replace(
            head,
            controls=list(swept)[len(builds) :],
            not_measured={b.name: s.not_measured for b, s in swept.items() if s.not_measured},
            entries=[
                entry_of(subject, [one.answers_about(subject) for one in swept.values()])
                for subject in catalogue.subjects
            ],
        )

    measure(offers)
    table = tabulate()
    changes = (change for entry in table.entries for change in changes_of(table, entry))
    controls = find_controls(filter(alters_behaviour, changes), selection)
    measure_controls(controls, measure, engine.progress)
    return tabulate() if controls else table
