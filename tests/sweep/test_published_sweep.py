"""The published sweep is whole, and reaches `diff` and `search`."""

import json
from collections import Counter

from support import torchmatrix

from torchmatrix.sweep.calls import common_calls
from torchmatrix.sweep.history import changes_of
from torchmatrix.sweep.table import published_table


def test_it_is_current_and_has_every_area():
    """If not, `torchmatrix explore --sweep --publish` measures it again."""
    table = published_table()
    areas = Counter(entry.area for entry in table.swept)
    assert areas["ops"] + areas["modules"] >= 450
    assert min(areas[area] for area in ("optimizers", "schedulers", "seeded", "signatures")) > 10
    assert {call.name for call in common_calls()} <= {entry.name for entry in table.entries}
    assert not (table.holes or table.not_measured)


def test_a_boundary_is_located_to_the_patch():
    table = published_table()
    (mean,) = (entry for entry in table.entries if entry.name == "x.mean()")
    changes = {(change.kind, change.label) for change in changes_of(table, mean)}
    assert {("breaks", "2.0.0"), ("fixed", "2.2.0")} <= changes


def test_diff_lists_its_changes_and_links_their_cases():
    assert "The sweep of" in torchmatrix("diff", "1.13", "2.0").stdout
    assert "The sweep of" not in torchmatrix("diff", "1.13", "2.0", "-k", "hook").stdout
    changes = json.loads(torchmatrix("diff", "1.13", "2.0", "--json").stdout)["sweep"]["changes"]
    mean = next(change for change in changes if change["api"] == "x.mean()")
    assert mean["kind"] == "breaks" and mean["cases"]


def test_search_shows_the_changes_of_an_api():
    printed = " ".join(torchmatrix("search", "StepLR").stdout.split())
    assert "torch.optim.lr_scheduler.StepLR, in the sweep of 1.8" in printed
    assert "no longer has `verbose`" in printed
