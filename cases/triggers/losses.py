"""Triggers for the causes in causes/losses.toml."""

import torch

from torchmatrix.probe.check.conditions import (
    elements_of,
    if_differentiated,
    needs_grad,
    paired_elements_of,
    values_of,
    when,
)
from torchmatrix.probe.check.marks import trigger


def functional(*names):
    return [f"torch.nn.functional.{name}" for name in names]


CROSS_ENTROPY = functional("cross_entropy")
LABELLED = functional("cross_entropy", "nll_loss")
COSINE = [*functional("cosine_similarity"), "torch.cosine_similarity"]
KL_DIV = functional("kl_div")
SMOOTH_L1 = functional("smooth_l1_loss")
TRIPLET = functional("triplet_margin_loss", "triplet_margin_with_distance_loss")


def target_of(call):
    return call.argument(1, "target")


def averages(call):
    given = call.given
    is_legacy = given.get("reduce") is False or given.get("size_average") is False
    return given.get("reduction", "mean") == "mean" and not is_legacy


def ignored_labels(call):
    return values_of(target_of(call)).eq(call.argument(4, "ignore_index", -100))


def averages_labels(call):
    labels = target_of(call)
    return torch.is_tensor(labels) and not labels.is_floating_point() and averages(call)


@trigger("mean-of-no-labels-is-nan", calls=LABELLED, cases=["all-labels-ignored"])
def every_label_is_ignored(call):
    """The loss is averaged over a batch in which every label is `ignore_index`."""
    if averages_labels(call) and target_of(call).numel():
        return when(ignored_labels(call).all(), "every label of the batch is `ignore_index`")
    return None


@trigger("mean-of-no-labels-is-nan", calls=LABELLED, cases=["all-labels-have-zero-weight"])
def every_label_has_zero_weight(call):
    """The loss is averaged over a batch in which every label's class has a weight of zero."""
    weight = call.argument(2, "weight")
    if weight is None or not averages_labels(call) or weight.device != target_of(call).device:
        return None
    labels, weight = values_of(target_of(call)).long().flatten(), values_of(weight).flatten()
    is_ignored = ignored_labels(call).flatten()
    is_weightless = weight.index_select(0, labels.clamp(0, len(weight) - 1)).eq(0)
    is_met = (is_ignored | is_weightless).all() & ~is_ignored.all()
    return when(is_met, "every label of the batch has a weight of zero")


@trigger("label-smoothing-honours-ignore-index", calls=CROSS_ENTROPY)
def smoothing_meets_ignored_label(call):
    """`cross_entropy` smooths its labels, and one of them is `ignore_index`."""
    if call.argument(7, "label_smoothing") and not target_of(call).is_floating_point():
        return when(ignored_labels(call), "it smooths a batch with an ignored label")
    return None


def has_soft_target(call):
    target = target_of(call)
    is_soft = torch.is_tensor(target) and target.is_floating_point()
    return is_soft and target.shape == call.input.shape and target.dim() > 1


@trigger(
    "cross-entropy-takes-probabilities",
    calls=CROSS_ENTROPY,
    cases=["cross-entropy-with-soft-labels"],
)
def target_holds_probabilities(call):
    """The target of `cross_entropy` is of floats, and has the shape of the logits."""
    return has_soft_target(call) and call.input.size(1) > 1 and "its target holds probabilities"


@trigger(
    "cross-entropy-takes-probabilities", calls=CROSS_ENTROPY, cases=["cross-entropy-with-one-logit"]
)
def there_is_one_class(call):
    """`cross_entropy` is given one logit and one float for each sample."""
    return has_soft_target(call) and call.input.size(1) == 1 and "it has one logit for each sample"


@trigger("class-weights-must-be-flat", calls=LABELLED)
def class_weights_are_not_flat(call):
    """The class weights have more than one dimension."""
    weight = call.argument(2, "weight")
    return weight is not None and weight.dim() > 1 and f"its weights are {tuple(weight.shape)}"


@trigger("bce-checks-target-range", calls=functional("binary_cross_entropy"))
def target_is_out_of_range(call):
    """A target of `binary_cross_entropy` is below 0, above 1 or NaN."""
    target = elements_of(target_of(call))
    return when(~(target.ge(0) & target.le(1)), "a target lies outside 0 to 1")


@trigger("multilabel-loss-averages-last-dimension", calls=functional("multilabel_soft_margin_loss"))
def scores_have_three_dimensions(call):
    """`multilabel_soft_margin_loss` has more than two dimensions, and does not take their mean."""
    return call.input.dim() > 2 and not averages(call) and "its scores have over two dimensions"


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


def has_wider_target(call):
    target = target_of(call)
    return call.input.dtype == torch.float32 and target.dtype == torch.float64


@trigger("mse-backward-promotes", calls=functional("mse_loss"))
@trigger("smooth-l1-backward-promotes", calls=SMOOTH_L1)
def float64_target_is_differentiated(call):
    """The prediction is float32, the target is float64, and backward passes through the loss."""
    if has_wider_target(call):
        if_differentiated(call, "its prediction is float32, and its target float64")


@trigger("l1-loss-promotes", calls=functional("l1_loss"))
def target_is_float64(call):
    """The prediction is float32, and the target is float64."""
    return has_wider_target(call) and "its prediction is float32, and its target float64"


@trigger("smooth-l1-loses-zero-beta-case", calls=SMOOTH_L1)
@trigger("smooth-l1-zero-beta-is-l1-again", calls=SMOOTH_L1)
def perfect_prediction_with_zero_beta(call):
    """`beta` is zero, a prediction equals its target, and backward passes through the loss."""
    if call.argument(5, "beta") == 0 and needs_grad(call):
        is_equal = torch.eq(*paired_elements_of(call.input, target_of(call)))
        words = "`beta` is zero, and a prediction equals its target"
        if_differentiated(call, when(is_equal, words))


@trigger("gaussian-nll-averages-features", calls=functional("gaussian_nll_loss"))
def sample_has_several_features(call):
    """`gaussian_nll_loss` has several features for each sample, and does not sum."""
    has_features = call.input.dim() > 1 and call.input.numel() > len(call.input)
    is_summed = call.given.get("reduction") == "sum"
    return has_features and not is_summed and "it has several features for each sample"


def has_plain_target(call):
    return not call.argument(5, "log_target")


@trigger("kl-div-multiplies-every-target", calls=KL_DIV, cases=["kl-div-with-masked-logits"])
def masked_class_has_zero_target(call):
    """An input of `kl_div` is `-inf` where its target is zero."""
    if has_plain_target(call) and call.input.shape == target_of(call).shape:
        scores, target = paired_elements_of(call.input, target_of(call))
        return when(scores.isneginf() & target.eq(0), "an input is `-inf` where its target is zero")
    return None


@trigger("kl-div-multiplies-every-target", calls=KL_DIV, cases=["kl-div-with-negative-target"])
def target_is_negative(call):
    """A target of `kl_div` is negative."""
    if has_plain_target(call):
        return when(elements_of(target_of(call)).lt(0), "a target is negative")
    return None


@trigger("kl-div-multiplies-every-target", calls=KL_DIV, cases=["kl-div-with-integer-target"])
def target_is_integer(call):
    """The target of `kl_div` holds integers."""
    return not target_of(call).is_floating_point() and "its target holds integers"


@trigger("kl-div-multiplies-every-target", calls=KL_DIV, cases=["kl-div-with-broadcast-input"])
def input_is_broadcast(call):
    """The input of `kl_div` is broadcast to its target, and backward passes through the loss."""
    if call.input.numel() < target_of(call).numel() and needs_grad(call, call.input):
        if_differentiated(call, "its input is broadcast to its target")
