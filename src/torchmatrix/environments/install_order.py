"""Which installs wait for which. The others overlap, since one download seldom fills the line."""

from collections.abc import Mapping, Sequence

from torchmatrix.builds.build import Offer
from torchmatrix.environments.uv import Package

_WORTH_SHARING = 5 * 10**6  # bytes. NumPy and SymPy are larger, and their bytecode is shared too.


def one_at_a_time(offers: Sequence[Offer]) -> dict[Offer, Sequence[Offer]]:
    return {offer: offers[: offers.index(offer)] for offer in offers}  # none waits for itself


def after_donors(packages: Mapping[Offer, Sequence[Package]]) -> dict[Offer, Sequence[Offer]]:
    """For each build, the earlier ones whose packages it can link instead of downloading them."""
    return {
        offer: [donor for donor in earlier if _shares_much(packages[offer], packages[donor])]
        for offer, earlier in one_at_a_time(list(packages)).items()
    }


def _shares_much(ours: Sequence[Package], theirs: Sequence[Package]) -> bool:
    identities = {package.identity for package in theirs}
    shared = [package.size for package in ours if package.identity in identities]
    much = min(_WORTH_SHARING, sum(package.size for package in ours) // 100)
    return sum(shared) > much or 0 in shared  # 0 is a size that the index did not give
