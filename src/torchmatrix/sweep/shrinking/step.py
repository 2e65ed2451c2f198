"""Give each change of a table its example. What was shrunk or run before is not done again."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import msgspec
from packaging.version import Version

from torchmatrix.builds.build import Build, Offer
from torchmatrix.builds.spec import minor_of
from torchmatrix.environments.batches import BatchRunner
from torchmatrix.environments.engine import Engine, threads
from torchmatrix.environments.environment import Environment
from torchmatrix.environments.runners import Runners
from torchmatrix.errors import CannotMeasure
from torchmatrix.probe.check.marks import SWEPT
from torchmatrix.probe.sweep.trial import DRAW, EXISTS, NOT_MEASURED, OUTPUT
from torchmatrix.sweep.answers import Answer
from torchmatrix.sweep.examples import Attempt, Example, Result, Side
from torchmatrix.sweep.history import attempts_of
from torchmatrix.sweep.shrinking.cases import link_cases
from torchmatrix.sweep.shrinking.running import (
    answer_in,
    answers_on,
    firings_on,
    programs_of,
    together,
)
from torchmatrix.sweep.shrinking.script import Script, call_text, script_of
from torchmatrix.sweep.shrinking.search import Pair, Shrunk, gist_of, kind_of, symptom_of
from torchmatrix.sweep.shrinking.specimen import OF_TRAINING
from torchmatrix.sweep.shrinking.starts import shrink_change
from torchmatrix.sweep.subject import Subject
from torchmatrix.sweep.table import Column, Row, Table
from torchmatrix.text import count

_PLAIN_QUESTIONS = dict.fromkeys([DRAW, *OF_TRAINING], OUTPUT)  # each asks what a call gives


@dataclass
class Shrinking:
    """One run of the step. It adds to `table.examples`, and uses only the builds in `offers`."""

    table: Table
    offers: Sequence[Offer]
    engine: Engine
    timeout: float

    def __post_init__(self) -> None:
        self._offers = {offer.build.name: offer for offer in self.offers}

    def run(self, subjects: Sequence[Subject]) -> None:
        by_name = {(subject.name, subject.area): subject for subject in subjects}
        examples, lasts = self.table.examples, self._last_patches()
        due = self._due(by_name)

        def shrink(offers: tuple[Offer, Offer]) -> None:
            with self._runners_for(f"the changes of {offers[1].build}") as runners:
                self._shrink(runners, offers, due[offers], by_name)

        # Side by side only on builds that are there, since pairs could evict each other's.
        ready = [offers for offers in due if all(map(self.engine.installer.is_ready, offers))]
        with threads(max(1, self.engine.jobs // 2)) as pool:
            list(pool.map(shrink, ready))
        for offers in (one for one in due if one not in ready):
            shrink(offers)
        examples.shown = _distinct(examples.shown)
        for attempts in (examples.settled, examples.unshown):
            attempts.sort(key=msgspec.structs.astuple)
        self._run_all_on(lasts)
        if examples.shown and lasts:
            with self._runners_for("the cases that explain the changes") as runners:
                link_cases(examples.shown, runners, self.engine.store, lasts[-1])
        _extend_to_other_patches(self.table)

    @contextlib.contextmanager
    def _runners_for(self, what: str) -> Iterator[Runners]:
        with contextlib.closing(Runners(self.engine, self.timeout)) as runners:
            try:
                yield runners
            except CannotMeasure as error:
                self.table.holes.append(f"{what}: {error}")

    def _due(
        self, subjects: Mapping[tuple[str, str], Subject]
    ) -> dict[tuple[Offer, Offer], dict[Attempt, Pair]]:
        """For each two builds, the changes to shrink on them, and what their rows say."""
        examples, due = (
            self.table.examples,
            defaultdict[tuple[Offer, Offer], dict[Attempt, Pair]](dict),
        )
        listed = [one for entry in self.table.entries for one in attempts_of(self.table, entry)]
        current = {attempt for attempt, *_ in listed}
        examples.settled = [attempt for attempt in examples.settled if attempt in current]
        examples.unshown = [attempt for attempt in examples.unshown if attempt in current]
        done = {*examples.settled, *examples.unshown}
        for attempt, row, change in listed:
            old, new = (self._stand_in(row, side) for side in (change.before, change.after))
            if old and new and attempt not in done and (attempt.api, attempt.area) in subjects:
                answers = (row.answer_in(side.index) for side in (change.before, change.after))
                due[old, new].setdefault(attempt, Pair(*answers))
        return dict(sorted(due.items(), key=lambda item: item[0][1].build.release))

    def _stand_in(self, row: Row, side: Column) -> Offer | None:
        """The last patch of its minor with its answer. Those few builds are usually on disk."""
        alike = (
            self._offers.get(column.build.name)
            for column in reversed(self.table.series.members)
            if minor_of(column.build.release) == minor_of(side.build.release)
            and row.answer_in(column.index) is row.answer_in(side.index)
        )
        return next(filter(None, alike), None)

    def _last_patches(self) -> list[Offer]:
        swept = [self._offers.get(column.build.name) for column in self.table.series.measured]
        return list({minor_of(offer.build.release): offer for offer in swept if offer}.values())

    def _shrink(
        self,
        runners: Runners,
        offers: tuple[Offer, Offer],
        due: Mapping[Attempt, Pair],
        subjects: Mapping[tuple[str, str], Subject],
    ) -> None:
        examples, subject = self.table.examples, str(offers[1].build)
        self.engine.progress.step(subject, f"shrinking {count(len(due), 'change')}")
        searches = [shrink_change(a, due[a], subjects[a.api, a.area].trials) for a in due]
        outcomes = dict(zip(due, together(runners, offers, searches), strict=True))
        found = [(attempt, one) for attempt, some in outcomes.items() for one in some or ()]
        confirmed = dict(self._confirmed(runners, offers, found[::-1]))
        kept = set(_distinct(list(confirmed)))
        self._drop_wrong_rules(
            runners, offers, {e: one[1] for e, one in confirmed.items() if e in kept}
        )
        shown = {attempt for attempt, _ in confirmed.values()}
        examples.shown.extend(example for example in confirmed if example in kept)
        for attempt, some in outcomes.items():
            is_settled = attempt in shown or some == []
            (examples.settled if is_settled else examples.unshown).append(attempt)
        self.engine.progress.finish(subject, count(len(kept), "example"))

    def _confirmed(
        self, runners: Runners, offers: tuple[Offer, Offer], found: Sequence[tuple[Attempt, Shrunk]]
    ) -> Iterator[tuple[Example, tuple[Attempt, Shrunk]]]:
        """Those whose finished script gives the same again, in another order and process."""
        scripts = [script_of(one.specimen, is_seeded=one.is_seeded) for _, one in found]
        pairs = map(Pair, *answers_on(runners, offers, scripts))
        for (attempt, one), script, pair in zip(found, scripts, pairs, strict=True):
            specimen = one.specimen
            is_steady = all(a.first == b.first for a, b in zip(pair, one.pair, strict=True))
            if is_steady and kind_of(specimen, pair) and symptom_of(pair) == symptom_of(one.pair):
                old, new = map(Side, (offer.build.version for offer in offers), pair)
                is_listed = any(e.name == one.api for e in self.table.entries)
                example = Example(
                    api=one.api if is_listed else attempt.api,
                    area=attempt.area,
                    question=specimen.question,
                    before=attempt.before,
                    after=attempt.after,
                    old=old,
                    new=new,
                    call=call_text(specimen),
                    needs=one.needs,
                    is_seeded=one.is_seeded,
                    script=script.text,
                    decisive=script.decisive,
                    dtype=specimen.dtype,
                    rule=one.rule,
                    results=[Result(side.answer, [side.version]) for side in (old, new)],
                )
                yield example, (attempt, one)

    def _drop_wrong_rules(
        self, runners: Runners, offers: Sequence[Offer], found: Mapping[Example, Shrunk]
    ) -> None:
        """A rule must fire on its script, and on no call that was seen to stay the same."""
        for example in found:
            errors = example.old.answer.error + example.new.answer.error
            # The table of APIs knows which parameters a release takes.
            if "unexpected keyword" in errors:
                example.rule = None
        for offer, is_older in zip(offers, (True, False), strict=True):
            here = [e for e in found if e.rule and e.old.answer.fails != is_older]
            scripts = [s for e in here for s in (e.script, *(one.text for one in found[e].calm))]
            rules = {str(key): example.rule for key, example in enumerate(here)}
            settings = {"files": [], "causes": [], SWEPT: rules}
            fired = firings_on(runners, self.engine.store, offer, scripts, settings)
            for key, example in zip(rules, here, strict=True):
                own = [example.script, *(one.text for one in found[example].calm)]
                is_met = [any(firing.what == key for firing in fired[script]) for script in own]
                example.rule = example.rule if is_met[0] and not any(is_met[1:]) else None

    def _run_all_on(self, offers: Sequence[Offer]) -> None:
        shown, answers = self.table.examples.shown, {}
        due = {
            offer.build: [
                e for e in shown if all(offer.build.version not in r.ran for r in e.results)
            ]
            for offer in offers
        }

        def work(environment: Environment) -> str:
            scripts = [Script(one.script, one.decisive) for one in due[environment.build]]
            with BatchRunner(environment, self.engine.store, self.timeout) as runner:
                answers[environment.build] = list(map(answer_in, runner.run(programs_of(scripts))))
            return count(len(scripts), "script")

        def give_up(build: Build, reason: str) -> None:
            self.table.holes.append(f"the scripts on {build}: {reason}")

        self.engine.run([offer for offer in offers if due[offer.build]], work, give_up)
        for build, examples in due.items():
            for example, answer in zip(examples, answers.get(build, ()), strict=False):
                _add_result(example, build.version, answer)


def _add_result(example: Example, version: str, answer: Answer) -> None:
    if answer.state != NOT_MEASURED:
        alike = (
            result
            for result in example.results
            if (result.answer.state, gist_of(result.answer)) == (answer.state, gist_of(answer))
            and not example.kind_between(result.answer, answer)
        )
        if result := next(alike, None):
            result.ran = sorted([*result.ran, version], key=Version)
        else:
            example.results.append(Result(answer, [version]))


def _extend_to_other_patches(table: Table) -> None:
    """A patch stands with another of its minor if no trial of the API tells them apart."""
    entries = {(entry.name, entry.area): entry for entry in table.entries}
    minors = {column: minor_of(column.build.release) for column in table.series.measured}
    for example in table.examples.shown:
        entry = entries.get((example.api, example.area))
        rows = [r for r in entry.rows if r.question in (example.question, EXISTS)] if entry else []
        marks = {
            column.build.version: (minor, *(id(row.answer_in(column.index)) for row in rows))
            for column, minor in minors.items()
        }
        ran = {version for result in example.results for version in result.ran}
        for result in example.results:
            own = {marks.get(version) for version in result.ran}
            result.alike = [v for v, mark in marks.items() if rows and mark in own and v not in ran]


def _plainness(example: Example) -> tuple[object, ...]:
    is_rebuilt = "last_epoch=" in example.script  # shorter than a plain resume, but not plainer
    return len(example.needs), is_rebuilt, len(example.script), example.script


def _distinct(examples: Sequence[Example]) -> list[Example]:
    """A variation gets no line if a plainer call changes too."""
    kept: dict[object, list[Example]] = defaultdict(list)
    for example in sorted(examples, key=_plainness):
        question = _PLAIN_QUESTIONS.get(example.question, example.question)
        plainer = kept[example.api, example.after, question, example.kind]
        if not any(set(one.needs) <= set(example.needs) for one in plainer):
            plainer.append(example)
    found = (example for some in kept.values() for example in some)
    return sorted(found, key=lambda e: (e.area, e.api, Version(e.after), e.question, e.script))
