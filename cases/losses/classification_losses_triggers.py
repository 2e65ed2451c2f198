import torch

from torchmatrix.probe.check.conditions import elements_of, values_of, when
from torchmatrix.probe.check.marks import trigger

from .trigger_helpers import functional, target_of

CROSS_ENTROPY = functional("cross_entropy")
LABELLED = functional("cross_entropy", "nll_loss")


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
