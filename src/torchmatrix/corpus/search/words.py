"""Rank cases by the words of a query: a rare word counts most, and most of all in a title."""

import itertools
from collections import Counter
from collections.abc import Sequence

from torchmatrix.corpus.search.index import Scores, WordIndex
from torchmatrix.corpus.search.language import FILLER, RULES, VAGUE, parts_of, plain, words_of

_COMPLAINING = {word for group, words in VAGUE.items() if group != "subject" for word in words}


def word_scores(index: WordIndex, text: str, least_share: int) -> Scores:
    """Out of about 100, for the entries that have at least this share of the words' worth.

    A word such as "wrong" adds a little where it is found, and no case has to have it.
    """
    typed = words_of(text)
    wanted = [word for word in dict.fromkeys(typed) if plain(word) not in ["", *FILLER]]
    needed = [word for word in wanted if plain(word) not in _COMPLAINING] or wanted
    totals: Counter[int] = Counter()
    matched: Counter[int] = Counter()
    whole = 0
    for word in wanted:
        scores, worth = _of_word(index, word)
        if word not in needed:
            totals.update({place: score * RULES["vague"] // 100 for place, score in scores.items()})
            continue
        totals.update(scores)
        matched.update(dict.fromkeys(scores, worth))
        whole += worth
    for pair in map("".join, itertools.pairwise(map(plain, typed))):  # "batch norm", "in place"
        if pair in index.stems:
            totals.update({p: s // 2 for p, s in _of_stem(index, index.stems[pair]).items()})
    return {
        place: 100 * totals[place] * worth // (whole * whole)
        for place, worth in matched.items()
        if 100 * worth >= least_share * whole
    }


def _of_word(index: WordIndex, word: str) -> tuple[Scores, int]:
    """Its score in each entry that has it, or its parts, or something like it. And its worth."""
    form, parts = plain(word), parts_of(word)
    stems = [index.stems[form]] if form in index.stems else _guesses(index, form)
    found = [_of_stem(index, stem) for stem in stems]
    if len(parts) > 1:
        each = [_of_stem(index, index.stems.get(part, "")) for part in parts]
        shared = (place for place in each[0] if all(place in scores for scores in each))
        found.append({place: sum(s[place] for s in each) // len(each) for place in shared})
    worths = [index.worths[stem] for stem in stems if stem in index.worths]
    return _best_of(found), min(worths, default=index.unknown)


def _of_stem(index: WordIndex, stem: str) -> Scores:
    """A synonym counts for less, however rare it is."""
    found = [index.scores.get(stem, {})]
    for other in (other for other in index.synonyms.get(stem, ()) if other in index.scores):
        worth = min(index.worths[other], index.worths.get(stem, index.worths[other]))
        share = RULES["synonym"] * worth // index.worths[other]
        found.append({place: score * share // 100 for place, score in index.scores[other].items()})
    return _best_of(found)


def _guesses(index: WordIndex, form: str) -> list[str]:
    """The stems of the words that it may be a typo of, the start of, or another form of."""
    slips = _with_a_letter_less(form) if len(form) >= RULES["shortestTypo"] else set()

    def is_like(word: str, stem: str) -> bool:
        if len(form) >= RULES["shortestStart"] and word.startswith(form):
            return True
        if len(stem) >= RULES["shortestStart"] and form.startswith(stem):
            return len(form) - len(stem) <= RULES["longestEnding"]
        is_near = word[0] == form[0] and abs(len(word) - len(form)) <= 1
        return is_near and not slips.isdisjoint(_with_a_letter_less(word))

    return list(dict.fromkeys(stem for word, stem in index.stems.items() if is_like(word, stem)))


def _with_a_letter_less(word: str) -> set[str]:
    """Two words share one of these if a letter was dropped, added, changed or moved."""
    return {word[:i] + word[i + 1 :] for i in range(len(word) + 1)} if len(word) < 40 else set()


def _best_of(found: Sequence[Scores]) -> Scores:
    best: Scores = {}
    for place, score in (item for scores in found for item in scores.items()):
        best[place] = max(best.get(place, 0), score)
    return best
