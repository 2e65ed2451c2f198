"""An upgrade as the text of a pull request."""

from torchmatrix.display import markdown
from torchmatrix.source.text import source_at
from torchmatrix.usercode.script.change import ScriptChange
from torchmatrix.usercode.script.text import explanations, shortened
from torchmatrix.usercode.upgrade import text
from torchmatrix.usercode.upgrade.outcome import Outcome

NAME = "upgrade.md"
_LARGEST = 60_000  # GitHub takes 65,536 characters


def upgrade_markdown(outcome: Outcome) -> str:
    edits = map(text.edit_text, text.edits_of(outcome))
    blocks = [
        f"## Upgrade torch from {outcome.old.version} to {outcome.new.version}",
        f"**{outcome.verdict.value}**: {markdown.text(text.verdict_text(outcome))}",
        f"The program: {markdown.text(outcome.name)}",
        *markdown.section(text.edits_title(outcome).rstrip(":"), edits),
    ]
    for title, texts in text.other_lists(outcome):
        blocks += markdown.section(title.rstrip(":"), texts)
    if outcome.differences:
        blocks.append(f"### {text.differences_title(outcome).rstrip(':')}")
        blocks += [block for change in outcome.differences for block in _blocks_of(change)]
    blocks += markdown.section("What this rests on", text.notes_of(outcome))
    return markdown.cut(markdown.document(*blocks), _LARGEST)


def _blocks_of(change: ScriptChange) -> list[str]:
    """A reproducer can hold the user's data, so it stays in its file."""
    source = source_at(change.divergence.site.at) if change.divergence else ""
    return [
        f"**{change.kind.value}**: {markdown.text(change.account)}",
        source and markdown.fenced(source, "python"),
        "\n".join(f"- {markdown.text(one)}" for one in explanations(change)),
        markdown.fenced("\n".join(shortened(change.diff)), "diff") if change.diff else "",
    ]
