"""Measure edits: apply each to its cause's cases by machine, and run the result on the builds."""

import ast
import contextlib
import dataclasses
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from packaging.version import Version

from torchmatrix.builds.build import Build, Offer
from torchmatrix.builds.spec import nearest_release
from torchmatrix.corpus.corpus import Corpus
from torchmatrix.corpus.export import case_code
from torchmatrix.corpus.measuring.probing import Probe
from torchmatrix.corpus.rules.editing import Editor, Option, Site
from torchmatrix.corpus.rules.evidence import (
    Evidence,
    edit_key,
    read_evidence,
    read_forms,
    write_evidence,
)
from torchmatrix.corpus.rules.format import Edit, Rule
from torchmatrix.corpus.rules.reading import read_rules
from torchmatrix.environments.engine import Engine
from torchmatrix.environments.environment import Environment
from torchmatrix.files import cache_folder, short_hash
from torchmatrix.probe.cases import Case, read_cases
from torchmatrix.probe.observation import Observation, is_measured
from torchmatrix.probe.plan import DEFAULT_TIMEOUT
from torchmatrix.source.editing.documents import CannotEdit, Document
from torchmatrix.source.editing.rewrites import rewritten
from torchmatrix.text import count


@dataclass(frozen=True)
class Program:
    """A case's code with its helpers, as written or as edited."""

    case: Case
    code: str
    digest: str

    @classmethod
    def edited(cls, case: Case, code: str) -> "Program":
        """Its digest is that of its code alone, whatever the layout and the docstrings."""
        assert case.file and case.function
        file = type(case.file)(case.file.path, code)
        named = (s for s in file.tree.body if getattr(s, "name", "") == case.function.name)
        function = next(named)
        assert isinstance(function, ast.FunctionDef)
        digest = file.digest(function, case.parameters, case.needs, None)
        return cls(case, code, short_hash(digest))

    def as_case(self, folder: Path) -> Case:
        """Written to a file of its own, with its digest for an id."""
        case = self.case
        assert case.function
        marks = [f'@torchmatrix.case("An edited case", needs={case.needs!r})']
        marks += [f"@pytest.mark.parametrize({k!r}, [{v!r}])" for k, v in case.parameters.items()]
        head = "\n".join([*marks, f"def test_{self.digest}("])
        path = folder / f"test_{self.digest}.py"
        code = self.code.replace(f"def {case.function.name}(", head, 1)
        path.write_text(f"import pytest\nimport torchmatrix\n{code}", encoding="utf-8")
        return read_cases(path)[0]


@dataclass(frozen=True)
class Application:
    """One edit, applied to one case."""

    rule: Rule
    edit: Edit
    edited: Program


@contextlib.contextmanager
def editor_of(code: str) -> Iterator[Editor]:
    """Names are resolved through files, so the code gets one."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.py")
        path.write_bytes(code.encode())
        yield Editor(Document.read(path))


def applications(corpus: Corpus, forms: Sequence[Case]) -> Iterator[Application]:
    """Each edit on each case and form of its cause to which it can be applied."""
    runnable = [c for c in corpus.questions if not c.library and c.only_on != "cuda"]
    for cause, table in read_rules().items():
        for case in (*runnable, *forms):
            if cause in case.causes.values() and any(rule.edits for rule in table.rule):
                yield from _applied_to(case, table.rule, is_form=case in forms)


def _applied_to(case: Case, rules: Sequence[Rule], *, is_form: bool) -> Iterator[Application]:
    with editor_of(case_code(case)) as editor:
        sites = editor.sites(rules)
    options: dict[Site, list[Option]] = {}
    for site in sites:
        with contextlib.suppress(CannotEdit):
            options[site] = editor.options(site, lambda *_: True)
    for rule, edit in ((one, edit) for one in rules for edit in one.edits):
        wanted = edit.cases or (() if is_form else rule.cases) or [case.family]
        # Where this edit does not fit, the cause's best one stands in, or the case would fail.
        chosen = [
            max(own, key=lambda option: _uses(option, edit))
            for site, own in options.items()
            if own and (site.rule is rule or site.rule.certainty == "certain")
        ]
        if case.family in wanted and any(_uses(option, edit) for option in chosen):
            chosen.sort(key=lambda option: not _uses(option, edit))
            content, _ = rewritten(editor.document, [option.rewrites for option in chosen])
            yield Application(rule, edit, Program.edited(case, content.decode()))


def _uses(option: Option, edit: Edit) -> bool:
    return any(one is edit for _, one in option.edits)


class EditMeasurement:
    """Brings the evidence in a folder up to date, and runs only what has no result yet."""

    def __init__(self, corpus: Corpus, folder: Path, causes: Collection[str] = ()) -> None:
        self._folder = folder
        self._edits: dict[str, dict[str, tuple[str, str]]] = {}
        self._programs: dict[str, Program] = {}
        self._wanted: set[str] = set()
        forms = read_forms()
        for one in applications(corpus, forms):
            case, digest = one.edited.case, one.edited.case.digest or ""
            key = edit_key(one.rule, one.edit)
            self._edits.setdefault(key, {})[case.id] = digest, one.edited.digest
            written = [Program(case, case_code(case), digest)] if case in forms else []
            for program in (one.edited, *written):
                self._programs[program.digest] = program
                if not causes or one.rule.cause in causes:
                    self._wanted.add(program.digest)

    def due_on(self, release: str) -> list[Program]:
        evidence = read_evidence(self._folder)
        due = (one for one in sorted(self._wanted) if release not in evidence.seen_by_release(one))
        return [self._programs[digest] for digest in due]

    def is_recorded(self) -> bool:
        """Whether the stored digests are those of what the edits write today."""
        return read_evidence(self._folder).edits == self._edits

    def run(self, engine: Engine, offers: Sequence[Offer]) -> list[str]:
        """Returns what could not be measured."""
        faults = []

        def work(environment: Environment) -> str:
            due, build = self.due_on(environment.build.version), environment.build
            probe = Probe(environment, engine.store, "cpu", DEFAULT_TIMEOUT)
            seen = _observed(due, probe, read_evidence(self._folder))
            for digest, one in seen.items():
                if not is_measured(one):
                    faults.append(f"{self._programs[digest].case} on {build}: {one['reason']}")
            self._store({d: one for d, one in seen.items() if is_measured(one)}, build)
            return count(len(due), "edited case")

        due = [offer for offer in offers if self.due_on(offer.build.version)]
        engine.run(due, work, lambda build, reason: faults.append(f"{build}: {reason}"))
        self._store({})
        return faults

    def _store(self, seen: dict[str, Observation], build: Build | None = None) -> None:
        lock = cache_folder() / "locks" / f"edits-{short_hash(str(self._folder))}"
        lock.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock):  # builds are measured side by side, also by several processes
            old = read_evidence(self._folder)
            runs = {digest: old.runs[digest] for digest in self._programs.keys() & old.runs}
            new = Evidence(old.builds, self._edits, runs)
            if build and seen:
                new.builds[build.version] = str(build)
                for digest, one in seen.items():
                    new.store(digest, new.seen_by_release(digest) | {build.version: one})
            write_evidence(new, self._folder)


def _observed(
    programs: Sequence[Program], probe: Probe, evidence: Evidence
) -> dict[str, Observation]:
    """A run is repeated unless it agrees with what a neighbouring release did."""
    seen: dict[str, Observation] = {}
    with probe.store.scratch() as folder:
        cases = [program.as_case(folder) for program in programs]
        helpers = list(dict.fromkeys(p.case.path.parent for p in programs if p.case.path))
        known = {}
        for case, program in zip(cases, programs, strict=True):
            if others := evidence.seen_by_release(program.digest):
                nearest = nearest_release(probe.environment.build.release, {*map(Version, others)})
                known[case.id] = others[str(nearest)]
        dataclasses.replace(probe, overlays=helpers, published=known).run(cases, seen.__setitem__)
    for one in seen.values():
        one.pop("once", None)
    return {name.partition("[")[0]: one for name, one in seen.items()}
