"""Between which releases an edit was measured to hold."""

from collections.abc import Sequence

from torchmatrix.corpus.rules.index import FAILS, UNMEASURED, Trial


def holds(trials: Sequence[Trial], start: int | None, targets: Sequence[int]) -> bool:
    """Releases go by their places in a track.

    In each case that works today, the edited code must do the same today and on every target,
    and raise fewer warnings where those are all that changes. At least one such case must show
    the change. If the change has already broken a case, or if today's release is unknown, the
    case is held to what it did when it last worked.
    """
    is_shown, places = False, [*targets] if start is None else [start, *targets]
    for trial in trials:
        if start is not None and trial.written[start] == UNMEASURED:
            return False
        origin = trial.before if start is None else start
        if start is None or start in targets or trial.edited[start] != FAILS:
            origin = max(len(trial.written[: origin + 1].rstrip(FAILS + UNMEASURED)) - 1, 0)
        wanted = trial.written[origin]
        if wanted in (FAILS, UNMEASURED):
            continue
        if any(trial.edited[place] != wanted for place in places):
            return False
        for target in targets:
            is_alike, warnings = trial.written[target] == wanted, trial.written_warnings
            only_warns = is_alike and warnings[target] > warnings[origin]
            if only_warns and trial.edited_warnings[target] >= warnings[target]:
                return False
            is_shown |= only_warns or not is_alike
    return is_shown
