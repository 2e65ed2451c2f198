"""Which builds a run measures, and in which shard."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from automation import runner
from torchmatrix.builds.build import Build, Offer, this_platform
from torchmatrix.builds.selection import Request, select_builds
from torchmatrix.builds.shards import MOST_SHARDS, split, weight_of
from torchmatrix.builds.sources import open_previews, open_source
from torchmatrix.builds.spec import PREVIEWS, preview_of
from torchmatrix.changes.controls import possible_controls
from torchmatrix.corpus.corpus import Corpus, load_corpus
from torchmatrix.corpus.keywords import keyword_filter
from torchmatrix.display import markdown
from torchmatrix.errors import BadRequest, CannotMeasure
from torchmatrix.files import shipped, write_atomically
from torchmatrix.matrix.api_publishing import origins_in
from torchmatrix.matrix.publishing import outdated_cases
from torchmatrix.progress import Progress
from torchmatrix.results.format import Device, Results, read_results
from torchmatrix.sweep.table import published_table
from torchmatrix.text import GB, count

# With no flavour given, these are CPU wheels, CUDA wheels and CPU builds.
SOURCES = ("pytorch", "pypi", "conda-forge")
SWEPT_SOURCE = "pypi"  # as the job `sweep` names it
_WEIGHT_OF_A_SHARD = 10 * GB  # three CUDA wheels. The disk budget makes any shard fit a runner


@dataclass(frozen=True)
class Wanted:
    """With no `torch` and no `flavors`: every minor, what is published, and the previews."""

    torch: str | None = None
    flavors: tuple[str, ...] = ()
    sources: tuple[str, ...] = SOURCES
    keywords: str | None = None
    shards: int | None = None
    only_new: bool = False
    gpu: bool = False


class Plan(msgspec.Struct):
    """It names each build, so that a nightly which appears during the run moves no shard."""

    shards: list[list[Build]]
    gpu: list[Build]
    keywords: str | None
    releases: list[str]  # every one that a source lists
    problems: list[str]
    sweep: bool = False  # a release has appeared that the sweep or the table of APIs lacks

    @property
    def expected(self) -> list[Results]:
        on_cpu = [Results(build=build, device="cpu") for shard in self.shards for build in shard]
        return on_cpu + [Results(build=build, device="cuda") for build in self.gpu]


def plan_step(wanted: Wanted, progress: Progress) -> int:
    plan = make_plan(wanted, progress)
    write_atomically(runner.PLAN, msgspec.json.encode(plan))
    runner.set_output("shards", list(range(1, len(plan.shards) + 1)))
    runner.set_output("gpu", bool(plan.gpu))
    runner.set_output("sweep", plan.sweep)
    shards = [f"Shard {n}: {', '.join(map(str, s))}" for n, s in enumerate(plan.shards, start=1)]
    runner.write_summary(
        markdown.document(
            f"## Plan: {count(sum(map(len, plan.shards)), 'build')}",
            *markdown.section("Shards", shards, MOST_SHARDS),
            *markdown.section("On the GPU", map(str, plan.gpu)),
            *markdown.section("Problems", plan.problems),
        )
    )
    return 0


def make_plan(wanted: Wanted, progress: Progress) -> Plan:
    if unknown := set(wanted.sources) - set(SOURCES):
        raise BadRequest(f"{min(unknown)!r} is not a source of this job; give {', '.join(SOURCES)}")
    corpus = corpus_for(wanted.keywords)
    published = {results.file_name: results for results in read_reports()}
    plan = Plan([], [], wanted.keywords, [], [])
    offers = _ask_sources(wanted, list(published.values()), plan, progress)
    plan.sweep = not (wanted.torch or wanted.flavors or wanted.keywords) and _is_unswept(offers)

    def is_current(build: Build, device: Device) -> bool:
        results = published.get(Results(build=build, device=device).file_name)
        return bool(results and results.build == build and not outdated_cases(results, corpus))

    if wanted.only_new:
        offers = [offer for offer in offers if not is_current(offer.build, "cpu")]
    elif wanted.gpu:
        # A GPU is paid for and may run out of time: only what it lacks, and the newest first.
        cuda = [offer.build for offer in offers if offer.build.kind == "cuda"]
        due = [build for build in cuda if wanted.torch or not is_current(build, "cuda")]
        plan.gpu = sorted(due, key=lambda build: build.release, reverse=True)
    total = wanted.shards or math.ceil(sum(map(weight_of, offers)) / _WEIGHT_OF_A_SHARD)
    shards = split(offers, min(total, len(offers), MOST_SHARDS))
    plan.shards = [[offer.build for offer in shard] for shard in shards]
    return plan


def _is_unswept(offers: Sequence[Offer]) -> bool:
    table = published_table()
    swept = {build.version for build in table.builds} if table else set()
    swept &= origins_in(shipped("reports")).keys()
    builds = (offer.build for offer in offers if offer.build.source == SWEPT_SOURCE)
    return any(not build.release.is_prerelease and build.version not in swept for build in builds)


def read_plan() -> Plan:
    try:
        return msgspec.json.decode(runner.PLAN.read_bytes(), type=Plan)
    except (OSError, msgspec.DecodeError):
        raise BadRequest(f"{runner.PLAN} holds no plan; run the step `plan` first") from None


def read_reports() -> list[Results]:
    return list(map(read_results, sorted(shipped("reports").glob("*.json"))))


def corpus_for(keywords: str | None) -> Corpus:
    corpus = load_corpus().where(keyword_filter(keywords)) if keywords else load_corpus()
    if not corpus.cases:
        raise BadRequest(f"no case matches {keywords!r}; `torchmatrix search` finds cases")
    return corpus


def find_again(builds: Sequence[Build], progress: Progress) -> dict[Build, Offer | str]:
    """For each build its offer, or why there is none."""
    groups: dict[tuple[str, str | None], list[Build]] = defaultdict(list)
    for build in builds:
        groups[build.source, preview_of(build.release)].append(build)
    found: dict[Build, Offer | str] = {}
    for (name, preview), group in groups.items():
        flavors = sorted({build.flavor for build in group})
        try:
            source = (
                open_previews(preview, flavors, progress)
                if preview and name == "pytorch"
                else open_source(name, flavors, progress)
            )
        except CannotMeasure:  # its message has an address, and reasons are stored with results
            found |= dict.fromkeys(group, f"{name} gave no list of builds")
            continue
        for build in group:
            offer = source.offer(build.release, build.flavor, [build.python])
            found[build] = offer or f"{name} no longer lists it"
    return found


def _ask_sources(
    wanted: Wanted, published: list[Results], plan: Plan, progress: Progress
) -> list[Offer]:
    """A source that fails is a problem to report, and the others go on."""
    requests = [Request(wanted.torch, wanted.flavors, (name,)) for name in wanted.sources]
    everything = not wanted.torch and not wanted.flavors
    if everything and "pytorch" in wanted.sources:
        requests += [Request(preview, ("cpu", "cuda"), ("pytorch",)) for preview in PREVIEWS]
    offers: list[Offer] = []
    refusals = []
    for request in requests:
        try:
            selection = select_builds(request, progress)
        except BadRequest as error:  # no source has every release, and a candidate is rare
            refusals.append(f"{request.sources[0]}: {error}")
            progress.note(refusals[-1])
        except CannotMeasure as error:
            plan.problems.append(f"{request.sources[0]}: {error}")
        else:
            offers += selection.offers + possible_controls(selection)
            releases = {str(r) for r in selection.listed_releases if not r.is_prerelease}
            plan.releases = sorted(releases.union(plan.releases))
    if not offers:
        failure = CannotMeasure if plan.problems else BadRequest
        raise failure("; ".join(plan.problems + refusals))
    if everything:
        offers += _earlier_patches(published, offers, progress)
    return list({offer.build.name: offer for offer in offers}.values())


def _earlier_patches(
    published: list[Results], offers: list[Offer], progress: Progress
) -> list[Offer]:
    """Published builds that no longer are the latest of their minor must not go stale."""
    names, sources = {o.build.name for o in offers}, {o.build.source for o in offers}
    builds = [
        build
        for build in (results.build for results in published)
        if build.name not in names and build.source in sources and build.platform == this_platform()
    ]
    return [found for found in find_again(builds, progress).values() if isinstance(found, Offer)]
