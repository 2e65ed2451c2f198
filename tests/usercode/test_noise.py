"""Noise in a script's output never makes a change, and never hides one."""

# ruff: noqa: E501

import random
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from own_code import change_between, made_up_run

from torchmatrix.usercode.runs.comparison import Rules
from torchmatrix.usercode.runs.noise import without_noise


def clock(r):
    return f"{r.randrange(24):02}:{r.randrange(60):02}:{r.randrange(60):02}"


def bar(r, done):
    rate = r.choice([f"{r.uniform(1, 999):.2f}it/s", f"{r.uniform(1, 9):5.2f}s/it", "?it/s"])
    glyphs = ("█" * done).ljust(r.randrange(10, 14))
    return f"{done * 10:3}%|{glyphs}| {done}/10 [00:0{r.randrange(9)}<00:00, {rate}"


def tqdm(r, text):
    shown = sorted(r.sample(range(10), r.randrange(3)))
    return "".join(f"\rEpoch 1: {bar(r, n)}]" for n in shown) + f"\rEpoch 1: {bar(r, 10)}, {text}]"


def nested_tqdm(r, text):
    inner = "".join(f"\n\r{bar(r, n)}]\x1b[A" for n in range(r.randrange(4)))
    return f"\r{bar(r, 0)}]{inner}\n\r{' ' * 40}\x1b[A\r{bar(r, 10)}, {text}]"


# Each wraps a line of the script's own in what one logger or another adds to it.
RECOGNISED = [
    lambda r, text: f"2026-12-2{r.randrange(9)} {clock(r)},{r.randrange(999):03} - INFO - {text}",
    lambda r, text: f"[2026-12-26T{clock(r)}.{r.randrange(10**6)}+00:00] {text}",
    lambda r, text: f"12/2{r.randrange(9)}/2026 {clock(r)} - INFO - __main__ - {text}",
    lambda r, text: f"Sat Dec 2{r.randrange(9)} {clock(r)} 2026 {text}",
    lambda r, text: f"I1226 {clock(r)}.{r.randrange(10**6)} {r.randrange(10**9)} a.py:3] {text}",
    lambda r, text: r.choice([f"[{clock(r)}]", " " * 10]) + f" INFO     {text}",
    lambda r, text: f"\x1b[32m2026-12-26 {clock(r)}.123\x1b[0m | \x1b[1mINFO\x1b[0m | {text}",
    lambda r, text: f'{{"ts": {time.time() + r.random()}, "message": "{text}"}}',
    lambda r, text: f"{text}, took {r.random():.1f} s",
    lambda r, text: f"{text} ({r.choice(['1m 3s', '59s', '0.4ms', '1h 2m 3s'])})",
    lambda r, text: f"| ms/batch {r.uniform(1, 99):5.2f} | {text}",
    lambda r, text: f"iter 5: {text}, time {r.uniform(1, 99):.2f}ms, mfu {r.random():.2f}%",
    lambda r, text: f"Time {r.random():6.3f} ({r.random():6.3f})\tData {r.random():6.3f} (0.1)\t{text}",
    lambda r, text: f"eta: 0:00:0{r.randrange(9)}  {text}  time: {r.random():.4f}  data: {r.random():.4f}",
    lambda r, text: f"{{'train_runtime': {r.random()}, 'samples_per_second': {r.random()}, {text}}}",
    lambda r, text: f"{text} {r.uniform(1, 9999):,.0f} tokens/sec",
    lambda r, text: f"{text} epoch_time={r.randrange(3)} saved to runs/20261226-1{r.randrange(9)}1010",
    lambda r, text: f"Epoch 0/1 {'━' * r.randrange(5, 9)} 4/4 0:00:0{r.randrange(9)} • -:--:-- {r.random():.2f}it/s v_num: {r.randrange(9)}.000 {text}",
    lambda r, text: r.choice(["", f"\r{bar(r, r.randrange(10))}]"]) + text,
    tqdm,
    nested_tqdm,
]  # fmt: skip
# Only the second run on a build can tell that these are noise.
LEARNT = [
    lambda r, text: f"run {r.getrandbits(128):032x}: {text}",
    lambda r, text: f"{text} saved in /tmp/tmp{''.join(r.choices('abcdefg_', k=8))}/last.pt",
]


def output(noises, values, seed):
    r = random.Random(seed)
    lines = (noise(r, f"loss={value}") for value in values for noise in noises)
    return "\n".join(lines) + "\n"


def runs(noises, old, new, seed):
    return [
        made_up_run(version, *(output(noises, values, f"{seed}{version}{n}") for n in (1, 2)))
        for version, values in (("1.13.1", old), ("2.0.1", new))
    ]


mixes = st.lists(st.sampled_from(RECOGNISED + LEARNT), min_size=1, max_size=4)
losses = st.lists(st.floats(1e-9, 1e3).map("{:.4g}".format), min_size=1, max_size=4)


@given(mixes, losses, st.integers())
def test_noise_alone_makes_no_change_and_no_hole(noises, values, seed):
    pair = runs(noises, values, values, seed)
    assert change_between(*pair) is None
    assert not Rules(pair).unsteady["stdout"].results


@given(mixes, losses, st.integers(), st.sampled_from([1.01, 100, -1, float("nan")]), st.data())
def test_a_planted_difference_is_found_under_any_noise(noises, values, seed, factor, data):
    planted, index = list(values), data.draw(st.integers(0, len(values) - 1))
    planted[index] = f"{float(values[index]) * factor:.6g}"
    change = change_between(*runs(noises, values, planted, seed))
    assert change.kind == "silent"
    assert any(f"loss={planted[index]}" in line for line in change.diff if line[0] == "+")


@pytest.mark.parametrize("noise", RECOGNISED)
def test_recognised_noise_needs_no_second_run(noise):
    """Two runs can agree on a duration by luck."""
    cleaned = {
        tuple(Rules([run]).lines(run, "stdout"))
        for run in (made_up_run("2.0.1", output([noise], [0.5], seed)) for seed in range(20))
    }
    (lines,) = cleaned
    assert "loss=0.5" in lines[-1]


@pytest.mark.parametrize(
    "line",
    [
        "max 0.5 min 0.1",
        "mean 0.5 s=2 h 3",
        "timestep 500 lifetime 0.25 time_loss 0.5",
        "eta 0.1 data 0.5",
        "it took 5 steps",
        "INFO:root:97 correct:97",
        "acc 12/50 shape 2026 x 12",
        "tensor([[0.5000, 10.2500]]) Dec 3 layers",
        "1234567890 parameters, 12 MB",
    ],
)
def test_a_result_is_not_taken_for_noise(line):
    assert without_noise([line], set()) == [line]


def test_words_that_come_in_any_order_are_no_change():
    old = made_up_run("1.13.1", "{a, b, c, d}", "{b, a, c, d}")
    assert change_between(old, made_up_run("2.0.0", "{d, c, b, a}", "{d, c, b, a}")) is None


def test_a_long_run_of_spaces_takes_no_quadratic_time():
    start = time.process_time()
    assert without_noise([" " * 50_000 + "[1/2]"], set()) == ["[1/2]"]
    assert time.process_time() - start < 2


def test_an_unsteady_number_costs_its_token_and_is_a_hole():
    old = made_up_run("1.13.1", "a 0.31 b 5\nc 1\n", "a 0.72 b 5\nc 1\n")
    new = made_up_run("2.0.1", "a 0.55 b 6\nc 1\n", "a 0.55 b 6\nc 1\n")
    assert change_between(old, new).diff == ["-a <varies> b 5", "+a <varies> b 6"]
    assert list(Rules([old, new]).unsteady["stdout"].results) == [old.build]


def test_an_unsteady_line_or_order_costs_no_other_line():
    old = made_up_run("1.13.1", "rank 0: 1\nrank 1: 2\n", "rank 1: 2\nrank 0: 1\n")
    assert change_between(old, made_up_run("2.0.1", "rank 1: 2\nrank 0: 1\n")) is None
    assert change_between(old, made_up_run("2.0.1", "rank 1: 3\nrank 0: 1\n"))
    old = made_up_run("1.13.1", "downloading it\nloss 1\n", "loss 1\n")
    assert change_between(old, made_up_run("2.0.1", "loss 2\n")).diff == ["-loss 1", "+loss 2"]


def drawn(done, loss, name=""):
    return f"\r{name}{done * 10}%|#| {done}/10 [00:01<00:01, 3.00it/s, loss={loss}]"


@pytest.mark.parametrize(
    "template",
    [
        "loss_duration={}.25",
        "mae_speed: {}.25 loss/time: 0.5",
        "Episode 5, duration: 19{}",
        "mean episode_duration=19{}.5",
        "loss {}.25 tok/s 12k",
        "10:00:01,{}.25",
        "10:00:01 -123{}.25",
        "10:00:01 201{}.25",
        "3,8{},12ms",
        "0.201{}1226101010",
        "step,loss_time\n1,{}.25",
        "step,time\n1,0.5\nstep,loss\n1,{}.25",
        drawn(4, "{}.25") + "\r    \r",
        drawn(4, "{}.25", "epoch 1: ") + "\n" + drawn(5, 0.5, "epoch 2: "),
        "6it [00:01, 3.00it/s, loss={}.25]\n7it [00:01, 3.00it/s, loss=0.5]",
        "saved /tmp/tmp{run}abcd/model-{}.25.pt",
        "perf/mem {run}\ntrain/loss {}.25",
    ],
)
def test_a_result_beside_noise_is_compared(template):
    old = made_up_run("1.13.1", *(template.format(1, run=run) for run in (5, 6)))
    new = made_up_run("2.0.1", *(template.format(2, run=run) for run in (7, 8)))
    assert change_between(old, new).kind == "silent"


@pytest.mark.parametrize(
    "template",
    [
        "time: 0.{0} (0.{0})  data: 0.{0}  max mem: 25{0}",
        "time: 0.{0}  data_time: 0.{0}  memory: 25{0}",
        '{{"peak_memory": 25{0}, "rss_mb": 25{0}}}',
        "| INFO     | __main__:<module>:{0} - loss 0.5\nINFO root:{0} loss 0.5",
        "forward {0}.5 ms, loss {0}.5 ms",
        "step,top1,seconds\n1,0.5,{0}.5\n2,0.5,{0}.5",
        "┃ loss ┃ time (s) ┃\n┡━━━━━━╇━━━━━━━━━━┩\n│ 0.5  │ 0.{0}      │",
        "epoch   train_loss  time\n0       0.5         00:0{0}",
        "\r{0}0%|#| {0}/10 [00:01<00:01, 3.00it/s, loss=0.5]\r    \r",
    ],
)
def test_a_figure_of_the_machine_is_no_change_though_each_build_repeats_it(template):
    old, new = (made_up_run(f"{n}.0.1", *[template.format(n)] * 2) for n in (1, 2))
    assert change_between(old, new) is None


@pytest.mark.parametrize(
    "template", ["loss/acc 0.5{}/0.81", "correct 98{}/1000", "time_loss 0.5{}", "a " * 90 + "0.5{}"]
)
def test_an_unsteady_result_is_a_hole_whatever_it_looks_like(template):
    run = made_up_run("2.0.1", *(f"step 1\n{template.format(n)}" for n in (1, 2)))
    (example,) = Rules([run]).unsteady["stdout"].results.values()
    first, second = example.split(", then ")
    assert first != second
