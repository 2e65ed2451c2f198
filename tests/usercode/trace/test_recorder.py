"""The recorder, on one real build."""

import re
import runpy

from own_code import json_of, write
from support import ROOT
from traced_runs import run_traced

from torchmatrix.corpus.corpus import load_corpus
from torchmatrix.corpus.measuring.probing import Probe
from torchmatrix.environments.store import Store
from torchmatrix.probe.equality import same
from torchmatrix.usercode.runs.steps import read_blocks
from torchmatrix.usercode.trace.events import read_events


def test_hooks_still_script_copy_and_pickle_and_max_steps_ends_the_loop(oldest, tmp_path):
    source = """
        import copy, pickle, typing, torch

        def double(module, input: typing.Tuple[torch.Tensor], output: torch.Tensor):
            return 2 * output

        scripted = torch.nn.ReLU()
        scripted.register_forward_hook(double)
        print(torch.jit.script(scripted)(torch.ones(1)).item())

        class Model(torch.nn.Linear):
            calls = 0
            def count(self, *_):
                self.calls += 1

        torch.manual_seed(0)
        original = Model(1, 1)
        original.register_forward_hook(original.count)
        model = copy.deepcopy(original)
        print(b"torchmatrix" in pickle.dumps(model))
        while True:
            model(torch.ones(1)).backward()
            print(original.calls, model.calls)
        """
    script = write(tmp_path / "s.py", source)
    report = json_of("run", script, "--max-steps", "2", "--python", oldest.python)
    assert report["groups"][0]["stdout"] == "2.0\nFalse\n0 1\n0 2\n"
    assert report["notes"][-1].endswith("then stopped by --max-steps.")


def test_a_recorded_tensor_does_not_pass_for_a_sequence(oldest, tmp_path):
    source = """
        import torch
        x = torch.ones(2, 3)
        print(list(x[torch.tensor([0, 1])].shape), torch.tensor([x.sum(), x.mean()]).tolist())
        """
    recording = {"role": "lead", "windows": {}, "record": str(tmp_path), "functions": True}
    run = run_traced(oldest, write(tmp_path / "s.py", source), recording=recording)
    assert str(run.printed["stdout"]) == "[2, 3] [6.0, 1.0]\n"


def test_a_long_run_is_logged_in_blocks_that_leave_out_no_step(oldest, tmp_path):
    source = """
        import os, torch

        weight = torch.ones(1, requires_grad=True)
        for _ in range(2048):
            weight.sum().backward()
        print(weight.grad.item(), flush=True)
        os._exit(0)  # after a backward, 1.8 now and then hangs as it exits
        """
    run = run_traced(oldest, write(tmp_path / "s.py", source))
    blocks = run.steps[""]
    assert str(run.printed["stdout"]) == "2048.0\n"
    assert [block.step for block in blocks[:100]] == list(range(1, 101))
    assert len(blocks) < 1100
    assert (blocks[-1].step, blocks[-1].totals["backward"]) == (2048, 2048)
    assert sum(block.values["loss"][0] for block in blocks) == 2048
    assert [(p.step, p.printed) for p in read_events(run.events).prints] == [(2048, "2048.0\n")]


def test_the_light_log_of_a_million_steps_stays_small(oldest, tmp_path):
    source = """
        import pathlib, sys, torch
        from torchmatrix.probe.journal import Journal
        from torchmatrix.probe.trace.steps import StepLog

        log = StepLog(Journal(pathlib.Path(sys.argv[1]), "steps"), closely=[[70001, 70003]])
        for log.step in range(1, 10**6 + 1):
            log.end_step([], [0.1])
        """
    run_traced(oldest, write(tmp_path / "s.py", source), str(tmp_path))
    (path,) = tmp_path.glob("*.steps")
    steps = [block.step for block in read_blocks(path.read_bytes())]
    assert len(steps) < 3400 and path.stat().st_size < 10**6
    assert steps[-1] > 0.99 * 10**6
    assert {70001, 70002, 70003} <= set(steps) and 70004 not in steps


def test_the_light_log_reads_no_value_in_a_pass_and_reads_unusual_tensors(newest, tmp_path):
    source = """
        import torch
        import torch.distributed as dist
        from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        sharded = distribute_tensor(torch.tensor([3.0]), init_device_mesh("cpu", (1,)), [Shard(0)])
        weights = [torch.nn.Parameter(sharded), torch.nn.Parameter(torch.tensor([4.0]))]
        optimizer = torch.optim.SGD(weights, lr=0, foreach=False)
        rows = torch.nested.as_nested_tensor([weights[1][None]] * 2, layout=torch.jagged)
        losses = [(6 * weights[0]).sum(), (4 * rows.clamp(min=0)).values().sum()]
        plain = torch.ones(1, requires_grad=True).sum()
        [loss.backward() for loss in losses]
        with torch.autograd.profiler.profile() as profile:
            plain.backward()
        optimizer.step()
        print(sum(event.name == "aten::item" for event in profile.function_events))
        """
    run = run_traced(newest, write(tmp_path / "s.py", source))
    values = run.steps[""][0].values
    assert (values["weights"][0], values["gradients"][0]) == (5, 10)
    assert str(run.printed["stdout"]).endswith("0\n")


DELICATE = "removes-itself|index-assignment"


def test_tracing_alters_no_observation(oldest):
    """A sample. benchmarks/traced_corpus.py runs the whole corpus, on any builds."""
    run_cases = runpy.run_path(str(ROOT / "benchmarks" / "traced_corpus.py"))["run_traced"]
    cases = [case for case in load_corpus().questions if not (case.library or case.only_on)]
    delicate = [case for case in load_corpus().cases.values() if re.search(DELICATE, case.id)]
    cases, untraced = cases[:: len(cases) // 20] + delicate, {}
    Probe(oldest, Store(), "cpu", 600).run(cases, untraced.__setitem__)
    traced, recorded = run_cases(oldest, Store(), cases, 600)
    assert recorded >= len(cases)
    # Whether a use of freed memory crashes depends on what else lies on the heap.
    steady = [name for name in untraced if untraced[name]["outcome"] != "crashed"]
    assert [name for name in steady if not same(traced[name], untraced[name])] == []


def test_paths_indexing_and_node_hooks_are_recorded_and_a_tracer_is_left_alone(oldest, tmp_path):
    source = """
        import os, sys, torch
        class Tagged(torch.Tensor): pass
        def hook(inputs, outputs): pass
        def options(rate):
            given = locals()
            later = 1
            return sorted(given)
        x = torch.ones(2, requires_grad=True)
        optimizer = torch.optim.SGD([x], lr=1)
        x.data = x.data * 2
        loss = x[[0]].sum()
        loss.grad_fn.register_hook(hook)
        if sys.gettrace() is None:
            loss.backward()
        optimizer.step()
        print(options(1), torch.tensor([loss.as_subclass(Tagged), torch.nn.Parameter(loss)]).shape)
        heard = []
        def own(frame, event, _): heard.append(frame.f_code.co_name)
        sys.settrace(own)
        optimizer.step()
        options(2)
        print(sys.gettrace() is own, "options" in heard, flush=True)
        os._exit(0)
        """
    recording = {"role": "lead", "windows": {}, "record": str(tmp_path), "functions": True}
    run = run_traced(oldest, write(tmp_path / "s.py", source), recording=recording)
    assert str(run.printed["stdout"]) == "['rate'] torch.Size([2])\nTrue True\n"
    events = read_events(run.events)
    assert [call.hook for call in events.hooks] == ["node hook `hook`"]
    moves = [(line, to) for _, line, to in events.paths["", 1]]
    test = next(line for line, to in moves if to == "torch.Tensor.__getitem__") + 2
    assert {(test, test + 1), (test - 3, "torch.Tensor.data=")} <= set(moves)


def test_a_scripted_module_and_function_are_recorded(oldest, tmp_path):
    source = """
        import torch

        model, x = torch.jit.script(torch.nn.Linear(2, 1)), torch.ones(2)
        torch.jit.trace(lambda x: x + 1, x)(model(x))
        """
    recording = {"role": "lead", "windows": {}, "record": str(tmp_path), "functions": True}
    run = run_traced(oldest, write(tmp_path / "s.py", source), recording=recording)
    assert read_events(run.events).unread == []
    calls = re.findall(r"torch\.jit\.\w+", (tmp_path / "calls-.jsonl").read_text())
    assert calls == ["torch.jit.ScriptModule", "torch.jit.ScriptFunction"]


def test_a_window_holds_as_many_steps_however_slow_the_machine(oldest, tmp_path):
    source = """
        import itertools, os, time, torch

        time.monotonic = time.perf_counter = itertools.count(step=60).__next__
        weight = torch.ones(1, requires_grad=True)
        for _ in range(5):
            weight.sum().backward()
        os._exit(0)
        """
    recording = {"role": "lead", "windows": {}, "record": str(tmp_path), "functions": True}
    run = run_traced(oldest, write(tmp_path / "s.py", source), recording=recording)
    assert read_events(run.events).is_whole


def test_a_later_window_takes_over_the_optimisers_state_that_has_drifted(oldest, tmp_path):
    source = """
        import os, sys, torch

        weight = torch.ones(2, requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=0.1, momentum=0.9)
        for step in range(1, 8):
            optimizer.zero_grad()
            (weight * (float(sys.argv[1]) if step == 3 else 1.0)).sum().backward()
            optimizer.step()
        print(weight.tolist(), flush=True)
        os._exit(0)
        """
    script, shared = write(tmp_path / "s.py", source), {"record": str(tmp_path), "functions": True}
    leading = {"role": "lead", "windows": {"": []}, "spans": {"": [[1, 1], [5, 8]]}}
    following = {"role": "follow", "take_over": [], "fatal": None}
    leader = run_traced(oldest, script, "1.0", recording=shared | leading)
    follower = run_traced(oldest, script, "1.1", recording=shared | following)
    assert read_events(follower.events).reports == []
    assert str(follower.printed["stdout"]) == str(leader.printed["stdout"])
