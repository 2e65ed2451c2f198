from torchmatrix.probe.check.marks import undetectable

undetectable(
    "hook-on-stale-view-crashes",
    "Whether a view's `grad_fn` is out of date cannot be asked without bringing it up to date.",
)
undetectable(
    "hook-on-stale-view-works-again",
    "Whether a view's `grad_fn` is out of date cannot be asked without bringing it up to date.",
)
