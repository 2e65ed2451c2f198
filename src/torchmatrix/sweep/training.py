"""Trials of optimisers and schedulers."""

from collections.abc import Iterator, Mapping, Sequence

from torchmatrix.probe.sweep.trial import RESUMED, SCHEDULE, TRAJECTORY, Trial
from torchmatrix.sweep.arguments import Listed, as_source, each_option, usual_arguments
from torchmatrix.sweep.subject import Subject, about_api

# For each release that saved some, the checkpoint of each optimiser and scheduler.
Checkpoints = Mapping[str, Mapping[str, str]]

_SCHEDULERS = "torch.optim.lr_scheduler"
_WARM_UP = f"{_SCHEDULERS}.ConstantLR(o, factor=0.1, total_iters=3)"
_PLAIN_SGD = "lambda p: torch.optim.SGD(p, lr=1.0, momentum=0.9)"
_USUAL = {
    "params": "p",
    "optimizer": "o",
    "lr": "0.1",
    "T_max": "8",
    "T_0": "4",
    "base_lr": "0.1",
    "max_lr": "1.0",
    "total_steps": "30",
    "step_size_up": "3",
    "max_iter": "3",
    "gamma": "0.5",
    "milestones": "[3]",
    "patience": "1",
    "anneal_epochs": "4",
    "swa_lr": "0.1",
    "lr_lambda": "lambda step: 0.9**step",
    "schedulers": f"[{_SCHEDULERS}.LinearLR(o, 0.1), {_SCHEDULERS}.ConstantLR(o, 0.1)]",
}
_OPTIONS = {
    "lr": ["torch.tensor(0.1)"],
    "betas": ["(0.5, 0.6)"],
    "etas": ["(0.3, 1.5)"],
    "step_sizes": ["(0.05, 0.11)"],
    "t0": ["3"],
    "nesterov": ["True, momentum=0.9"],
    "dampening": ["0.5, momentum=0.9"],
    "decoupled_weight_decay": ["True, weight_decay=0.1"],
    "maximize": ["True", "True, weight_decay=0.1"],
    "foreach": ["True", "False", "True, maximize=True, weight_decay=0.1"],
    "line_search_fn": ["'strong_wolfe'"],
    "adjust_lr_fn": ["'match_rms_adamw'"],
    "mode": ["'max'", "'triangular2'", "'exp_range'"],
    "threshold_mode": ["'abs'"],
    "anneal_strategy": ["'linear'"],
    "cooldown": ["2"],
    "step_size_down": ["2"],
    "last_epoch": [],
    "scale_fn": [],
    "max_eval": ["3"],
    "epochs": [],
    "steps_per_epoch": [],
}


def optimizers(listed: Listed, saved: Checkpoints) -> Iterator[Subject]:
    for name, parameters in listed.items():
        usual = usual_arguments(parameters, _USUAL)
        trials = []
        for inputs, arguments in each_option(parameters, usual, _OPTIONS):
            training = _optimized(name, arguments)
            trials += [_trial(TRAJECTORY, training, inputs), _resumed(training, inputs)]
        sparse = f"Training(lambda p: {name}({as_source(usual)}), sparse=True)"
        trials.append(_trial(TRAJECTORY, sparse, "with sparse gradients"))
        trials += _from_older_releases(name, _optimized(name, as_source(usual)), saved)
        yield about_api(name, "optimizers", trials)


def schedulers(listed: Listed, saved: Checkpoints) -> Iterator[Subject]:
    for name, parameters in listed.items():
        usual = usual_arguments(parameters, _USUAL)
        made, trials = f"{name}({as_source(usual)})", []
        for inputs, arguments in each_option(parameters, usual, _OPTIONS):
            training = _scheduled(f"{name}({arguments})")
            trials += [_trial(SCHEDULE, training, inputs), _resumed(training, inputs)]
        chains = {
            "chained": f"{_SCHEDULERS}.ChainedScheduler([{_WARM_UP}, {made}])",
            "after a warm-up": _in_sequence(_WARM_UP, made),
            "before another scheduler": _in_sequence(made, _WARM_UP),
        }
        for inputs, chain in chains.items():
            trials += [_trial(SCHEDULE, _scheduled(chain), inputs)]
            trials += [_resumed(_scheduled(chain), inputs)]
        anew = f"lambda o: {name}({as_source(usual)}, last_epoch=4)"
        rebuilt = f"Training({_PLAIN_SGD}).resumed({_scheduled(made)}.checkpoint(), {anew})"
        trials.append(_trial(RESUMED, rebuilt, "when built anew with last_epoch"))
        trials += _from_older_releases(name, _scheduled(made), saved)
        yield about_api(name, "schedulers", trials)


def runs_to_save(listed: Mapping[str, Listed]) -> dict[str, str]:
    """For each optimiser and scheduler, an expression that gives a checkpoint."""

    def usual(parameters: Sequence[str]) -> str:
        return as_source(usual_arguments(parameters, _USUAL))

    runs = {name: _optimized(name, usual(p)) for name, p in listed["optimizers"].items()}
    runs |= {name: _scheduled(f"{name}({usual(p)})") for name, p in listed["schedulers"].items()}
    return {name: f"{training}.checkpoint()" for name, training in runs.items()}


def _optimized(name: str, arguments: str) -> str:
    return f"Training(lambda p: {name}({arguments}), sparse={'Sparse' in name})"


def _scheduled(scheduler: str) -> str:
    return f"Training({_PLAIN_SGD}, lambda o: {scheduler})"


def _in_sequence(first: str, second: str) -> str:
    return f"{_SCHEDULERS}.SequentialLR(o, [{first}, {second}], [3])"


def _resumed(training: str, inputs: str) -> Trial:
    return _trial(RESUMED, f"{training}.resumed({training}.checkpoint())", inputs)


def _from_older_releases(name: str, training: str, saved: Checkpoints) -> Iterator[Trial]:
    for release, checkpoints in saved.items():
        if name in checkpoints:
            resumed = f"{training}.resumed({checkpoints[name]!r})"
            yield _trial(RESUMED, resumed, f"from a checkpoint of {release}")


def _trial(question: str, training: str, inputs: str) -> Trial:
    return Trial(call=f"{training}.steps()", questions=[question], dtype="float64", inputs=inputs)
