"""What test_unusual_tensors.py runs under every trigger. A comment marks each expected finding."""

import contextlib
import json
import multiprocessing
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

from torchmatrix.probe.check.starting import start_watching
from torchmatrix.probe.journal import Places

WAITS = {"aten::item", "aten::nonzero", "aten::equal", "aten::masked_select", "aten::_unique2"}


def forward_with_values(device):
    """It reaches most conditions on values, and meets none."""
    x = torch.linspace(0.11, 0.89, 24, device=device).view(2, 3, 4).requires_grad_()
    y, labels = x.flip(0) * 0.7, torch.arange(6, device=device) % 4
    rows, mask = x.view(6, 4), torch.ones(3, 3, device=device).tril().bool()
    results = [
        *(torch.maximum(x * x, y), (x * y).clamp(0.2, 0.5), F.hardswish(x), F.relu6(x)),
        *(torch.atan2(x, y), x.sinc(), x.cumsum(0), x.norm(), x.norm(0.5), F.normalize(x)),
        *(torch.xlogy(x, y), torch.fmax(x, y), F.softplus(x, threshold=5), x.std(0)),
        *(F.kl_div(x, y, reduction="sum"), F.cosine_similarity(x, y), F.layer_norm(x, [4])),
        F.cross_entropy(rows, labels, rows[0].detach()),
        F.binary_cross_entropy(x, y.detach()),
        F.margin_ranking_loss(x, y, torch.ones_like(x)),
        F.scaled_dot_product_attention(x, x, x, mask),
    ]
    return x, sum(result.sum() for result in results)


def waits_in_a_step():
    with torch.autograd.profiler.profile() as profile:
        x, loss = forward_with_values("cpu")
        loss.backward()
        nn.utils.clip_grad_norm_([x], 1.0)
    return sum(event.name in WAITS for event in profile.function_events)


def sharded():
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import DTensor, Partial, Shard, init_device_mesh

    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    mesh = init_device_mesh("cpu", (1,))
    local = torch.tensor([1.0, 2.0], requires_grad=True)
    shard = DTensor.from_local(local, mesh, [Shard(0)])
    shard.clamp(max=2).sum().backward()  # finds: clamp-bound-has-no-gradient
    shard.clamp(max=3).mean().backward()
    DTensor.from_local(local, mesh, [Partial()]).clamp(max=2).sum().backward()
    model = nn.Linear(2, 2)
    nn.init.ones_(model.weight)
    fully_shard(model, mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters())
    for norm in (2, "inf"):
        model(local).sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, norm)
        optimizer.step()
        optimizer.zero_grad()
    weight = model.weight.full_tensor().tolist()
    dist.destroy_process_group()
    return local.grad.tolist(), weight


def other_kinds():
    rows = [torch.ones(1, 2), torch.zeros(3, 2)]
    jagged = torch.nested.nested_tensor(rows, layout=torch.jagged, requires_grad=True)
    jagged.clamp(max=1.0).values().sum().backward()  # finds: clamp-bound-has-no-gradient
    F.linear(F.dropout(jagged.relu(), 0), torch.eye(2))
    F.layer_norm(jagged.softmax(-1), [2]).mean()
    nn.LayerNorm(2)(torch.nested.nested_tensor(rows))
    torch.eye(2).to_sparse().floor_divide(2)
    quantised = torch.quantize_per_tensor(torch.ones(2), 0.5, 0, torch.quint8).clamp(max=0.5)
    forward_with_values("meta")[1].backward()
    return jagged.grad.values().tolist(), quantised.dequantize().tolist()


def ignore_every_label():
    F.nll_loss(torch.ones(1, 2), torch.tensor([-100]))  # finds: mean-of-no-labels-is-nan


def train_in_a_child():
    weight = torch.ones(1, requires_grad=True)
    torch.maximum(weight, torch.ones(1)).backward()  # finds: maximum-splits-ties


def endings():
    with contextlib.suppress(RuntimeError):
        F.binary_cross_entropy(torch.ones(1), torch.ones(1) * 2)  # finds: bce-checks-target-range
    torch.tensor([-1]).floor_divide(2)  # finds: floor-divide-floors
    if not os.fork():
        ignore_every_label()
        os._exit(0)
    os.wait()
    child = multiprocessing.get_context("fork").Process(target=train_in_a_child)
    child.start()
    child.join()


def never_stepping():
    torch.tensor([-3]).floor_divide(2)  # finds: floor-divide-floors
    x = torch.ones(1)
    for _ in range(10_001):
        x.relu()


def on_the_cpu():
    results = other_kinds(), sharded(), waits_in_a_step()
    endings()
    never_stepping()
    return results


def on_fake_cuda():
    """Here the triggers take fake tensors for real ones, and a read of a value raises."""
    from torch._subclasses import FakeTensorMode

    torch.manual_seed(0)
    with FakeTensorMode(), torch.device("cuda"):
        x, _ = forward_with_values("cuda")
        F.dropout(x).exponential_()
        torch.multinomial(x[0], 1)
        torch.rand(2, dtype=torch.float16)
        F.layer_norm(x.half(), [4])
        F.interpolate(x[None], scale_factor=1.01, mode="bicubic")
        torch.meshgrid(x[0, 0], x[0, 0])  # finds: meshgrid-asks-for-indexing


class Draws(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, _):
        from torchmatrix.probe.check.seeds import is_seeded

        return is_seeded()


def seed_worker(_):
    torch.manual_seed(1)


def seeds_in_workers():
    def ask(method, **options):
        workers = {"num_workers": 1, "multiprocessing_context": method}
        return next(iter(torch.utils.data.DataLoader(Draws(), **workers, **options))).item()

    methods = ["fork", "spawn", "forkserver"]
    unseeded = [ask(method) for method in methods]
    own = [ask("fork", generator=torch.Generator()), ask("fork", worker_init_fn=seed_worker)]
    torch.manual_seed(0)
    return unseeded, own, [ask(method) for method in methods]


def watch(folder):
    settings = json.loads(Path(folder, "settings.json").read_text())
    start_watching(settings, Path(folder), Places(str(Path(__file__).parent), []))


def take_fakes_for_real(folder):
    from torch._subclasses import FakeTensor

    from torchmatrix.probe.intercept import values

    FakeTensor.__module__, values.unusual_kind_of = "real", lambda _: None
    guard, torch._C._DisableTorchDispatch = torch._C._DisableTorchDispatch, None
    watch(folder)
    torch._C._DisableTorchDispatch = guard


if __name__ == "__main__":
    program, folder = sys.argv[1:]
    if program == "on_the_cpu":
        print(json.dumps([other_kinds(), sharded(), waits_in_a_step()]))
    take_fakes_for_real(folder) if program == "on_fake_cuda" else watch(folder)
    print(json.dumps(globals()[program]()), flush=True)
    os._exit(0)  # what has not been read by now is lost
