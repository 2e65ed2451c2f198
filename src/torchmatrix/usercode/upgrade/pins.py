"""The project's pins, as part of the patch."""

import codecs
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from torchmatrix.source.editing.files import FileChange
from torchmatrix.usercode.check.dependencies.moves import Move
from torchmatrix.usercode.check.dependencies.problems import Review
from torchmatrix.usercode.upgrade.drafts import Draft
from torchmatrix.usercode.upgrade.outcome import Chore, Edit, Outcome


def add_moves(outcome: Outcome, moves: Sequence[Move], review: Review) -> None:
    by_file: dict[Path, list[Move]] = defaultdict(list)
    for move in {(move.pin.place, move.pin.span): move for move in moves}.values():
        pin, cause = move.pin, f"dependency:{move.pin.name}"
        if obstacle := _obstacle(move):
            what = f"{pin.name} must move{f' to {move.version}' if move.version else ''}"
            outcome.pin_chores.append(Chore(pin.place, cause, f"{what}: {move.why}", obstacle))
        else:
            by_file[pin.file.resolve()].append(move)
            text = f"move {pin.name} to {move.version}: {move.why}"
            outcome.pin_edits.append(Edit(pin.place, cause, text))
    outcome.pins = Draft().then(_changed(path, own) for path, own in by_file.items())
    pinned = {move.pin.name for move in moves}
    for problem in review.problems:
        if problem.obstacle.is_certain and problem.package not in pinned:
            cause = f"dependency:{problem.package}"
            outcome.pin_chores.append(Chore(problem.at, cause, problem.text, "No pin holds it."))
    outcome.notes += review.remarks if not moves else []
    gaps = Review(not_looked_up=review.not_looked_up)
    outcome.notes += gaps.notes


def _obstacle(move: Move) -> str | None:
    if move.version is None:
        return "No release was found that would do."
    if move.pin.is_lock:
        return "The file is locked, so lock it again."
    if move.replacement is None:
        return "It is given by an address."
    try:
        move.pin.file.read_bytes().decode()
    except UnicodeDecodeError:
        return "The file is not in UTF-8."
    return None


def _changed(path: Path, moves: Sequence[Move]) -> FileChange:
    old = path.read_bytes()
    mark = codecs.BOM_UTF8 if old.startswith(codecs.BOM_UTF8) else b""
    lines = [line.decode() for line in old.removeprefix(mark).splitlines(keepends=True)]
    for move in sorted(moves, key=lambda move: move.pin.span, reverse=True):
        (start, end), line = move.pin.span, lines[move.pin.line - 1]
        lines[move.pin.line - 1] = f"{line[:start]}{move.replacement}{line[end:]}"
    return FileChange(path, old, mark + "".join(lines).encode())
