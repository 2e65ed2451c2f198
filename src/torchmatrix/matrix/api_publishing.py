"""Extend the published table of APIs to the selected releases."""

from collections.abc import Sequence
from pathlib import Path

from torchmatrix.builds.build import Build, Offer
from torchmatrix.corpus.apis.measuring import cached_sheet, measure_apis, origin_of, publish_apis
from torchmatrix.corpus.apis.sheets import Sheet
from torchmatrix.corpus.apis.table import TABLE_FILE
from torchmatrix.environments.engine import Engine
from torchmatrix.environments.environment import Environment


def belongs_in_table(build: Build) -> bool:
    """PyPI's builds for Linux have CUDA and distributed training, so they have the most names."""
    is_fullest = (build.source, build.platform) == ("pypi", "linux-x86_64")
    return is_fullest and not build.release.is_prerelease


def origins_in(folder: Path) -> dict[str, str]:
    return Sheet(folder / TABLE_FILE).origins if (folder / TABLE_FILE).exists() else {}


def extend_table(
    offers: Sequence[Offer], engine: Engine, folder: Path, *, renews: bool
) -> tuple[list[Path], dict[Build, str]]:
    """Returns the files that changed, and why any build was not listed.

    `renews` also lists again a release that the table has from another build or an older probe.
    """
    listed = origins_in(folder)
    due = [
        offer
        for version, offer in {
            o.build.version: o for o in offers if belongs_in_table(o.build)
        }.items()
        if version not in listed or (renews and listed[version] != origin_of(offer.build))
    ]
    failures: dict[Build, str] = {}

    def work(environment: Environment) -> str:
        measure_apis(environment, engine.store)
        return "APIs listed"

    engine.run([o for o in due if not cached_sheet(o.build)], work, failures.__setitem__)
    sheets = [sheet for offer in due if (sheet := cached_sheet(offer.build))]
    return publish_apis(sheets, folder), failures
