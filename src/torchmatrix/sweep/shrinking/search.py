"""Shrink one change. These are generators, so that all changes of two builds share each question.

A generator yields scripts, and is sent what each gave on the older build and on the newer one.

`clamp(x, low)` with NaN in `x` raises on 1.8 and works on 1.9. With ordinary values in place of NaN
it still does, so NaN goes. With a number for `low` it works on both: the change is that of `low`.
"""

import re
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

from torchmatrix.changes.kinds import Kind
from torchmatrix.probe.sweep import conditions as tests
from torchmatrix.probe.sweep import trial as words
from torchmatrix.probe.sweep.conditions import Rule
from torchmatrix.sweep.answers import Answer
from torchmatrix.sweep.examples import kind_between
from torchmatrix.sweep.shrinking import contrasts, edits
from torchmatrix.sweep.shrinking.contrasts import Contrast
from torchmatrix.sweep.shrinking.script import Script, script_of
from torchmatrix.sweep.shrinking.specimen import WEIGHTS, Specimen

_Found = TypeVar("_Found")
_GIST = 45
_AT_ONCE = 8  # the simplest candidates are tried first, a few at a time


class Pair(NamedTuple):
    """What the two builds give."""

    old: Answer
    new: Answer


Asking = Generator[Sequence[Script], Sequence[Pair], _Found]


@dataclass
class Shrunk:
    """The smallest call that was found, and what matters in it."""

    specimen: Specimen
    api: str
    pair: Pair
    needs: list[str] = field(default_factory=list)
    rule: Rule | None = None
    calm: list[Script] = field(default_factory=list)  # calls near it that do not change

    @property
    def is_seeded(self) -> bool:
        return self.pair.old.drawn or self.pair.new.drawn


def kind_of(specimen: Specimen, pair: Pair) -> Kind | None:
    """Only what a reader can see in the two outputs counts."""
    kind = kind_between(specimen.question, specimen.dtype, *pair)
    is_hidden = pair.old.state == pair.new.state and pair.old.first == pair.new.first
    return None if is_hidden else kind


def gist_of(answer: Answer) -> str:
    return re.sub(r"\d+", "0", answer.error)[:_GIST]


def symptom_of(pair: Pair) -> tuple[object, ...]:
    """What a smaller call must keep, or it shows some other change."""
    is_reshaped = pair.old.state == pair.new.state and pair.old.form != pair.new.form
    return pair.old.state, pair.new.state, *map(gist_of, pair), is_reshaped


def ask(specimens: Iterable[Specimen]) -> Asking[list[tuple[Specimen, Pair]]]:
    listed = list(specimens)
    pairs = (yield [script_of(specimen) for specimen in listed]) if listed else []
    return list(zip(listed, pairs, strict=True))


def shrink(start: Specimen, pair: Pair, *, keeps_call: bool) -> Asking[tuple[Specimen, Pair]]:
    """With `keeps_call`, only the tensors are edited."""
    best, symptom, tried = (start, pair), symptom_of(pair), set[str]()

    def simpler(make: Callable[[Specimen], Iterable[Specimen]]) -> Asking[bool]:
        nonlocal best
        limit = edits.complexity(best[0])
        made = (one for one in make(best[0]) if one.call == start.call or not keeps_call)
        ranked = sorted(((edits.complexity(one), one) for one in made), key=lambda one: one[0])
        by_text = {repr(one): one for rank, one in ranked if rank < limit}
        candidates = [one for text, one in by_text.items() if text not in tried]
        tried.update(by_text)
        size = _AT_ONCE
        while candidates:
            for specimen, seen in (yield from ask(candidates[:size])):
                if kind_of(specimen, seen) and symptom_of(seen) == symptom:
                    best = specimen, seen
                    return True
            candidates, size = candidates[size:], 8 * size
        return False

    has_shrunk = True
    while has_shrunk:
        has_shrunk = False
        for make in edits.PASSES:
            while (yield from simpler(make)):
                has_shrunk = True
    return (yield from _without_set_weights(*best))


def explain(
    specimen: Specimen, pair: Pair, listed: str, samples: Sequence[Specimen]
) -> Asking[Shrunk]:
    api, is_silent = contrasts.api_of(specimen, listed), pair.old.state == pair.new.state
    guesses = list(contrasts.contrasts_of(specimen, api, pair.old.error + pair.new.error))
    others = [one for guess in guesses for one in (guess, guess.narrower) if one]
    near = [plainer for guess in others for plainer in (*guess.plainer, *guess.refuting)]
    seen = yield from ask([*near, *contrasts.witnesses_of(specimen, samples)])
    calm = {id(one): one for one, theirs in seen if _is_calm(one, theirs)}
    changing = {id(one) for one, theirs in seen if kind_of(one, theirs) is kind_of(specimen, pair)}

    def holds(guess: Contrast) -> bool:
        is_needed = not calm.keys().isdisjoint(map(id, guess.plainer))
        return guess.is_shown or (is_needed and changing.isdisjoint(map(id, guess.refuting)))

    matter = [
        narrower if narrower and changing.isdisjoint(map(id, narrower.plainer)) else guess
        for guess in filter(holds, guesses)
        for narrower in [guess.narrower]
    ]
    shrunk = Shrunk(specimen, api, pair, _words_of(matter))
    conditions = [guess.condition for guess in matter]
    # What a seed gives depends on the CPU, and only cases say whether a program would notice.
    calls = [] if is_silent and shrunk.is_seeded else contrasts.watched_calls(specimen, api)
    if calls and all(condition["test"] != tests.UNKNOWN for condition in conditions):
        shrunk.rule = Rule(calls=calls, question=specimen.question, conditions=conditions)
        shrunk.calm = [script_of(one, is_seeded=shrunk.is_seeded) for one in calm.values()]
    return shrunk


def _words_of(matter: Sequence[Contrast]) -> list[str]:
    """That an argument is there, or has some shape, is said only if nothing closer is."""
    said = [(one.condition["test"], one.condition["slots"][0]["name"]) for one in matter]
    closer = {s["name"] for one in matter for s in one.condition["slots"][1:]}
    closer |= {
        name for test, name in said if test not in (tests.GIVEN, tests.DTYPE, tests.NEEDS_GRAD)
    }
    return [
        one.words
        for one, (test, name) in zip(matter, said, strict=True)
        if one.words
        and not (test == tests.GIVEN and name in closer)
        and not (test in (tests.DIMENSIONS, tests.AT_LEAST) and (tests.SHAPE, name) in said)
    ]


def _is_calm(specimen: Specimen, pair: Pair) -> bool:
    """Both builds get as far as the question, and give one answer."""
    is_about_failing = specimen.question in words.ABOUT_SAVED_TENSORS
    answers = (words.WORKS, words.RAISES, words.WRONG) if is_about_failing else (words.WORKS,)
    is_answered = pair.old.state == pair.new.state and pair.old.state in answers
    return is_answered and not kind_between(specimen.question, specimen.dtype, *pair)


def _without_set_weights(specimen: Specimen, pair: Pair) -> Asking[tuple[Specimen, Pair]]:
    """They are set only if they show in what is printed."""
    if WEIGHTS in specimen.extras:
        ((plain, seen),) = yield from ask([replace(specimen, extras=specimen.extras - {WEIGHTS})])
        is_silent = pair.old.state == pair.new.state
        is_same = seen == pair if is_silent else symptom_of(seen) == symptom_of(pair)
        return (plain, seen) if is_same else (specimen, pair)
    return specimen, pair
