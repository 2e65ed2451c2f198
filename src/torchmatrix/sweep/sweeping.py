"""One sweep: list what there is, ask every build, rule Python out, and shrink what changes."""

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
from torchmatrix.sweep.examples import Examples
from torchmatrix.sweep.history import alters_behaviour, histories_of
from torchmatrix.sweep.shrinking.step import Shrinking
from torchmatrix.sweep.table import Table
from torchmatrix.sweep.tabulating import entry_of


def run_sweep(
    selection: Selection,
    only: Sequence[str],
    engine: Engine,
    timeout: float,
    known: Examples | None = None,
) -> Table:
    """The selected builds are one series, whatever their sources. `known` are not shrunk again."""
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
    rows = (history for entry in table.entries for history in histories_of(table, entry))
    changes = (change for history in rows for change in history.torchs_changes)
    controls = find_controls(filter(alters_behaviour, changes), selection)
    measure_controls(controls, measure, engine.progress)
    table = tabulate() if controls else table
    table.examples = known or Examples()
    Shrinking(table, offers, engine, timeout).run(catalogue.subjects)
    return table


def shrink_published(table: Table, selection: Selection, engine: Engine, timeout: float) -> Table:
    """Give examples to the changes that lack one, and sweep nothing again."""
    swept = {build.name for build in table.builds}
    offers = [offer for offer in selection.offers if offer.build.name in swept]
    if table.listed_by.name not in (offer.build.name for offer in offers):
        raise BadRequest(f"the published sweep has the samples of {table.listed_by}; select it too")
    engine.approve_download(offers)
    catalogue = catalogue_for(offers, (), engine)
    table.holes += catalogue.holes
    Shrinking(table, offers, engine, timeout).run(catalogue.subjects)
    return table
