"""Further forms of the code in these cases, on which the rules and edits are tried."""

from torch.utils import data

from torchmatrix import case


@case("Workers that an option sets", causes={"2.0": "prefetch-factor-defaults-to-none"})
def test_prefetch_factor_with_chosen_workers(observe):
    workers = 0
    observe("batches", list(data.DataLoader(range(2), num_workers=workers, prefetch_factor=2)))
