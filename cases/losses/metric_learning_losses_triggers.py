import torch

from torchmatrix.probe.check.conditions import if_differentiated, needs_grad, values_of, when
from torchmatrix.probe.check.marks import trigger

from .trigger_helpers import functional

COSINE = [*functional("cosine_similarity"), "torch.cosine_similarity"]
TRIPLET = functional("triplet_margin_loss", "triplet_margin_with_distance_loss")


@trigger(
    "pairwise-distance-takes-last-dimension",
    calls=[*functional("pairwise_distance"), "torch.pairwise_distance"],
    cases=["pairwise-distance-of-feature-maps"],
)
def distance_of_three_dimensions(call):
    """An input of `pairwise_distance` has more than two dimensions."""
    dimensions = max(call.argument(0, "x1").dim(), call.argument(1, "x2").dim())
    return dimensions > 2 and f"its inputs have {dimensions} dimensions"


@trigger(
    "pairwise-distance-takes-last-dimension", calls=TRIPLET, cases=["triplet-loss-on-sequences"]
)
def triplet_of_three_dimensions(call):
    """A triplet loss with the default distance has inputs of more than two dimensions."""
    dimensions = call.argument(0, "anchor").dim()
    is_default = call.keywords.get("distance_function") is None
    return dimensions > 2 and is_default and f"its inputs have {dimensions} dimensions"


@trigger("triplet-margin-must-be-positive", calls=TRIPLET)
def margin_is_not_positive(call):
    """The margin of a triplet loss is zero or less."""
    margin = call.argument(3, "margin", 1.0)
    return not torch.is_tensor(margin) and bool(margin <= 0) and f"its margin is {margin}"


def ranked(call):
    return [call.argument(i, name) for i, name in enumerate(["input1", "input2", "target"])]


@trigger("ranking-loss-checks-dimensions", calls=functional("margin_ranking_loss"))
def ranked_dimensions_differ(call):
    """The scores and the target of `margin_ranking_loss` differ in their number of dimensions."""
    is_mixed = len({tensor.dim() for tensor in ranked(call)}) > 1
    return is_mixed and "its scores and its target differ in their number of dimensions"


@trigger("margin-losses-stop-at-margin", calls=functional("margin_ranking_loss"))
def scores_differ_by_the_margin(call):
    """Two scores of `margin_ranking_loss` differ by exactly the margin, and backward passes through
    it."""
    first, second, target = ranked(call)
    if needs_grad(call) and first.shape == second.shape and target.shape in (first.shape, (1,)):
        first, second, target = map(values_of, (first, second, target))
        is_tied = (target * (first - second)).eq(call.argument(3, "margin", 0)) & target.ne(0)
        if_differentiated(call, when(is_tied, "two scores differ by exactly the margin"))


@trigger("cosine-embedding-checks-target", calls=functional("cosine_embedding_loss"))
def pair_labels_are_not_flat(call):
    """The target of `cosine_embedding_loss` has more than one dimension."""
    return ranked(call)[2].dim() > 1 and "its target has more than one dimension"


@trigger("cosine-embedding-checks-inputs", calls=functional("cosine_embedding_loss"))
def pairs_have_three_dimensions(call):
    """An input of `cosine_embedding_loss` has more than two dimensions."""
    dimensions = max(tensor.dim() for tensor in ranked(call)[:2])
    return dimensions > 2 and f"its inputs have {dimensions} dimensions"


@trigger("cosine-similarity-normalises-first", calls=COSINE)
def lengths_multiply_to_less_than_eps(call):
    """Two vectors of `cosine_similarity` have lengths whose product is between 0 and `eps`."""
    vectors = values_of(call.argument(0, "x1")), values_of(call.argument(1, "x2"))
    first, second = torch.broadcast_tensors(*vectors)
    dim, eps = call.argument(2, "dim", 1), call.argument(3, "eps", 1e-8)
    if not (first.is_floating_point() and second.is_floating_point()) or dim >= first.dim():
        return None
    one, other = first.norm(dim=dim), second.norm(dim=dim)
    is_short = (one.float() * other).lt(eps) & one.gt(0) & other.gt(0)  # the product may underflow
    return when(is_short, "its vectors are very short")


@trigger("cosine-similarity-broadcasts-first", calls=COSINE)
@trigger("cosine-similarity-stops-broadcasting-first", calls=COSINE)
@trigger("cosine-similarity-broadcasts-first-again", calls=COSINE)
def vectors_differ_in_size(call):
    """One input of `cosine_similarity` is broadcast along the dimension that is compared."""
    first, second = call.argument(0, "x1"), call.argument(1, "x2")
    dim = call.argument(2, "dim", 1)
    if first.dim() == second.dim() > dim and first.size(dim) != second.size(dim):
        return "one input is broadcast along the dimension that is compared"
    return None
