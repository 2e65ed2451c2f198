"""Where two light logs part, on made-up data."""

import json
import random

import msgspec
import pytest

from torchmatrix.usercode.runs.steps import (
    Block,
    Jump,
    first_jump,
    first_other_pattern,
    read_blocks,
)

NAMES = ["loss", "gradients", "weights", "learning rates"]


def block(step, values=(), **fields):
    values = {name: [1.0, 1.0] for name in NAMES} | dict(values)
    return Block(step, values, **{"pattern": 0, "random": 0, "totals": {}} | fields)


def log(numbers, name="gradients"):
    return [
        block(step, {name: None if number is None else [number, number]})
        for step, number in enumerate(numbers, start=1)
    ]


def drifting(seed, steps):
    """Numbers near 1, whose distance from it grows from rounding to a percent."""
    generator, gap = random.Random(seed), 1e-7
    for _ in range(steps):
        gap = min(0.01, gap * generator.uniform(0.7, 2))
        yield 1 + generator.choice([-gap, gap])


@pytest.mark.parametrize("name", ["loss", "gradients", "weights"])
def test_drift_is_no_jump_and_does_not_bury_a_later_one(name):
    steady = log([1.0] * 100, name)
    for seed in range(20):
        numbers = list(drifting(seed, 100))
        assert abs(numbers[-1] - 1) > 1e-3
        assert first_jump(steady, log(numbers, name)) is None, seed

        step = random.Random(seed).randint(1, 100)
        numbers[step - 1] *= 2
        assert first_jump(steady, log(numbers, name)) == Jump(step - 1, step, f"the {name}"), seed


def test_a_relu_that_tips_over_is_no_jump_in_the_gradients():
    steady, gaps = log([1.0] * 5), [1e-7, 1e-6, 4e-3, 9e-3]
    assert first_jump(steady, log([1 + gap for gap in [*gaps, 0.03]])) is None
    assert first_jump(steady, log([1 + gap for gap in [*gaps, 0.6]])) == (4, 5, "the gradients")


def test_a_learning_rate_has_next_to_no_room_for_rounding():
    old, near, far = (log([0.1, rate], "learning rates") for rate in (0.1, 0.1 + 1e-12, 0.10001))
    assert first_jump(old, near) is None
    assert first_jump(old, far) == (1, 2, "the learning rates")


def test_the_small_numbers_of_a_converged_training_are_noise():
    assert first_jump(log([1.0, 1e-7], "loss"), log([1.0000001, 3e-7], "loss")) is None
    assert first_jump(log([1e-7], "loss"), log([3e-7], "loss")) == (0, 1, "the loss")


def test_tensors_of_one_norm_are_told_apart():
    old, new = ([block(1, {"weights": [1.0, projection]})] for projection in (0.5, -0.5))
    assert first_jump(old, new) == (0, 1, "the weights")


def test_a_value_that_is_not_finite_is_a_jump_unless_both_have_it():
    assert first_jump(log([1.0, None]), log([1.0, None])) is None
    assert first_jump(log([1.0, None]), log([1.0, 1.0])) == (1, 2, "the gradients")


def test_another_random_state_or_number_of_steps_is_a_jump():
    old = [block(512), block(514)]
    assert first_jump(old, [block(512), block(514, random=1)]) == (512, 514, "the random state")
    assert first_jump(old, [block(512), block(513)]) == (512, 513, "the number of steps")


def test_the_steps_before_the_start_do_not_count():
    old, new = log([1.0] * 4), log([2.0, 1.0, 1.0, 2.0])
    assert first_jump(old, new) == (0, 1, "the gradients")
    assert first_jump(old, new, start=2) == (3, 4, "the gradients")


def test_other_events_count_where_they_begin():
    def patterns(*numbers):
        return [block(step, pattern=number) for step, number in enumerate(numbers, start=1)]

    old = patterns(0, 0, 0, 0)
    assert first_other_pattern(old, patterns(0, 0, 1, 1)) == (2, 3, "the events")
    assert first_other_pattern(old, patterns(0, 0, 1, 1), start=3) is None
    assert first_other_pattern(old, old) is None
    assert first_jump(old, patterns(0, 0, 1, 1)) is None


def test_a_log_is_read_line_by_line():
    blocks = [block(1, {"loss": None}, totals={"backward": 1}), block(2, is_stopped=True)]
    lines = "".join(json.dumps(msgspec.to_builtins(one)) + "\n" for one in blocks)
    assert read_blocks(lines.encode()) == blocks
