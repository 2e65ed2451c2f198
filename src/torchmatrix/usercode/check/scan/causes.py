"""The known causes that a rule finds in the text."""

from collections.abc import Iterator
from dataclasses import replace

from torchmatrix.changes.certainty import Certainty
from torchmatrix.changes.kinds import Kind
from torchmatrix.corpus.rules.book import Effect, Match, Rules
from torchmatrix.corpus.rules.format import Rule
from torchmatrix.source.uses import Use
from torchmatrix.usercode.check.scan.judging import FAILING, Harm, Judge, Notice


class Causes:
    """The rules whose causes change something on the way to the targets."""

    def __init__(self, judge: Judge, rules: Rules) -> None:
        self._judge, self._rules = judge, rules
        self.on_the_way = rules.causes_between(judge.start, judge.targets)
        self._harms: dict[int, list[dict[str, Harm]]] = {}

    def notices(self, use: Use, *, cannot_fail: bool) -> Iterator[Notice]:
        for match in self._rules.matches(use, self.on_the_way):
            node = use.call if use.call and match.node is use.node else match.node
            is_sure = match.certainty is Certainty.CERTAIN
            for harms in self._harms_of(match):
                if not (cannot_fail and any(h.kind in FAILING for h in harms.values())):
                    said = {version: h._replace(what=match.what) for version, h in harms.items()}
                    yield from self._judge.notices(node, said, use.name, use.owner, is_sure=is_sure)

    def _harms_of(self, match: Match) -> list[dict[str, Harm]]:
        if id(match.rule) not in self._harms:
            found = self._harms[id(match.rule)] = []
            for effect in self._effects_of(match.rule):
                error, message = effect.error or (None, "")
                error = error or ("AttributeError" if effect.kind in FAILING else None)
                harm = Harm(
                    match.cause, effect.kind, "", effect.before, effect.after, error, message
                )
                harm = harm._replace(advice=effect.advice, example=effect.case)
                found.append(dict.fromkeys(effect.reached, harm))
        return self._harms[id(match.rule)]

    def _effects_of(self, rule: Rule) -> Iterator[Effect]:
        """With no start only failures are found, but a change that is mostly silent is told so."""
        for effect in self._rules.effects(rule, self._judge.start, self._judge.targets):
            is_open = not self._judge.start and rule.certainty == "possible"
            usual = self._rules.effects(rule, effect.before, effect.reached[:1]) if is_open else []
            if usual and usual[0].kind is Kind.SILENT:
                yield replace(usual[0], reached=effect.reached)
            else:
                yield effect
