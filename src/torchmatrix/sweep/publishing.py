"""The sweep's files in reports/."""

from pathlib import Path

from torchmatrix.corpus.swept import RULES_FILE, Outcome, SweptRule
from torchmatrix.files import write_atomically
from torchmatrix.probe.sweep.trial import UNAVAILABLE
from torchmatrix.sweep.examples import EXAMPLES_FILE, Example, encode_examples, one_to_a_line
from torchmatrix.sweep.table import TABLE_FILE, Table, encode_table
from torchmatrix.sweep.wording import condition_text, in_one_line, subject_text


def publish_sweep(table: Table, folder: Path) -> list[Path]:
    files = {
        folder / TABLE_FILE: encode_table(table),
        folder / EXAMPLES_FILE: encode_examples(table.examples),
        folder / RULES_FILE: one_to_a_line(rules_of(table)) + b"\n",
    }
    for path, content in files.items():
        write_atomically(path, content)
    return list(files)


def rules_of(table: Table) -> list[SweptRule]:
    """What a case explains is left to its trigger, which knows more."""
    return [
        SweptRule(
            one.api,
            one.before,
            one.after,
            condition_text(one),
            subject_text(one),
            one.rule,
            _outcomes(one),
        )
        for one in table.examples.shown
        if one.rule and not one.cases
    ]


def _outcomes(example: Example) -> list[Outcome]:
    """The rule is about one change. A script that does something else elsewhere shows another."""
    sides = example.old.answer, example.new.answer
    is_silent = not any(side.fails for side in sides)
    return [
        Outcome([*result.ran, *result.alike], in_one_line(result.answer), result.answer.fails)
        for result in example.results
        if result.answer.state != UNAVAILABLE
        if not (is_silent and result.answer.fails)
        if is_silent or not all(example.kind_between(side, result.answer) for side in sides)
    ]
