"""Loaders: their options, their order, and how they fetch and collate a batch."""

import inspect
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Mapping

import torch
from torch.utils import data
from torch.utils.data._utils.collate import default_collate

from torchmatrix.probe.check.conditions import is_seeded
from torchmatrix.probe.check.marks import noting, trigger
from torchmatrix.probe.check.memory import Memory
from torchmatrix.probe.check.questions import any_of, of_function, only_if

LOADER = "torch.utils.data.DataLoader"
FETCHING = [
    f"torch.utils.data._utils.fetch.{kind}.fetch"
    for kind in ("_MapDatasetFetcher", "_IterableDatasetFetcher")
]
SEEN = Memory()  # the fetchers that have given their first batch
GIVEN_GENERATOR = Memory()  # samplers
SHUFFLED = deque(maxlen=16)  # the generators of the latest epochs, which several loaders may share


def datasets_in(dataset):
    """It and those that it wraps."""
    found = [dataset]
    for one in found:
        held = [*getattr(one, "__dict__", {}).values()]
        held += one.datasets if isinstance(one, data.ConcatDataset) else []
        found += [d for d in held if isinstance(d, data.Dataset) and all(d is not f for f in found)]
    return found


@trigger(
    "subset-fetches-whole-batches",
    calls="torch.utils.data.Subset",
    cases=["subset-with-own-getitem"],
)
@trigger("subset-refuses-own-getitem", calls="torch.utils.data.Subset")
def subset_overrides_getitem_alone(call):
    """A subclass of `Subset` defines `__getitem__` and not `__getitems__`."""
    kind = type(call.owner)
    has_own_batches = getattr(kind, "__getitems__", 0) != getattr(data.Subset, "__getitems__", 0)
    if kind.__getitem__ is not data.Subset.__getitem__ and not has_own_batches:
        return f"`{kind.__name__}` defines `__getitem__` and not `__getitems__`"
    return None


@trigger("subset-fetches-whole-batches", calls=LOADER, cases=["forwarding-dataset-wrapper"])
def wrapper_forwards_to_subset(call):
    """A loader batches a dataset that holds a `Subset`, and hands unknown attributes on."""
    dataset = call.given.get("dataset")
    kind = type(dataset)
    if not hasattr(kind, "__getattr__"):
        return None
    holds_subset = any(isinstance(one, data.Subset) for one in datasets_in(dataset)[1:])
    if holds_subset and not hasattr(kind, "__getitems__") and call.given.get("batch_size", 1):
        words = f"`{kind.__name__}` hands `__getitems__` on to a `Subset`"
        return only_if(words, of_function(kind.__getattr__, "uses", "getattr"))
    return None


def parts_of(sample):
    yield sample
    if isinstance(sample, (Mapping, list, tuple)):
        for part in list(sample.values() if isinstance(sample, Mapping) else sample)[:32]:
            yield from parts_of(part)


def ask_of_first_sample(call, question):
    """Only the collate function sees the samples, and reading the dataset again would alter it."""
    fetcher, collate = call.owner, call.owner.collate_fn
    if fetcher in SEEN or inspect.unwrap(collate) is not default_collate:
        return
    samples = []

    def listening(batch):
        samples.extend(batch[:1])
        return collate(batch)

    def answer():
        fetcher.collate_fn, SEEN[fetcher] = default_collate, True
        return next(filter(None, map(question, parts_of(samples))), None)

    listening.__wrapped__ = collate
    fetcher.collate_fn = listening
    call.on_return(answer)


def is_other_mapping(part):
    return isinstance(part, Mapping) and type(part) not in (dict, OrderedDict, defaultdict)


def takes_a_dict(kind):
    try:
        inspect.signature(kind.__init__).bind(None, {})
    except TypeError:
        return False
    return True


def rebuilt_mapping(part):
    is_rebuilt = is_other_mapping(part) and takes_a_dict(type(part))
    return is_rebuilt and f"a sample holds a `{type(part).__name__}`"


def copied_mapping(part):
    is_copied = is_other_mapping(part) and not takes_a_dict(type(part))
    return is_copied and f"a sample holds a `{type(part).__name__}`"


def sparse_tensor(part):
    return torch.is_tensor(part) and part.layout != torch.strided and "a sample is sparse"


def byte_string(part):
    return isinstance(part, bytes) and "a sample holds `bytes`"


@trigger("collate-splits-bytes", calls=FETCHING)
@trigger("collate-keeps-bytes", calls=FETCHING)
def sample_is_bytes(call):
    """The default collate function gets `bytes`."""
    ask_of_first_sample(call, byte_string)


@trigger("collate-keeps-mapping-type", calls=FETCHING)
def sample_is_a_mapping(call):
    """The default collate function gets a mapping of the program's that takes a `dict`."""
    ask_of_first_sample(call, rebuilt_mapping)


@trigger("collate-copies-mappings", calls=FETCHING)
def sample_is_a_mapping_with_own_arguments(call):
    """The default collate function gets a mapping whose constructor does not take a `dict`."""
    ask_of_first_sample(call, copied_mapping)


@trigger("collate-refuses-sparse", calls=FETCHING)
def sample_is_sparse(call):
    """The default collate function gets a sparse tensor."""
    ask_of_first_sample(call, sparse_tensor)


@trigger("stack-warns-on-resized-out", calls="torch.stack")
def out_is_flat(call):
    """`torch.stack` writes into an `out` that has elements, and too few dimensions."""
    out, tensors = call.keywords.get("out"), call.argument(0, "tensors")
    if out is not None and not call.is_torchs and out.numel() and out.dim() <= tensors[0].dim():
        return "`out` does not have the shape of the result"
    return None


@trigger(
    "loader-iterator-loses-next",
    calls="read torch.utils.data.dataloader._BaseDataLoaderIter.next",
)
def next_method_is_called(call):
    """The program calls `.next()` on a loader's iterator."""
    return "it calls `.next()`"


@trigger("prefetch-factor-defaults-to-none", calls=LOADER)
def prefetch_factor_without_workers(call):
    """A loader without workers is given `prefetch_factor`."""
    factor = call.given.get("prefetch_factor", 0)
    is_changed = factor in (2, None) and not call.given.get("num_workers")
    return is_changed and f"it passes `prefetch_factor={factor}` with no workers"


@trigger("shuffle-may-be-none", calls=LOADER)
def stream_with_unset_shuffle(call):
    """A loader is given an `IterableDataset` and `shuffle=None`."""
    is_stream = isinstance(call.given.get("dataset"), data.IterableDataset)
    return is_stream and call.given.get("shuffle", False) is None and "it passes `shuffle=None`"


@trigger("pin-memory-warns-without-gpu", calls=LOADER)
def memory_is_pinned_without_gpu(call):
    """A loader is to pin memory, and torch finds no GPU."""
    is_useless = call.given.get("pin_memory") and not torch.cuda.is_available()
    return is_useless and "it asks to pin memory, and there is no GPU"


@trigger("workers-seed-numpy", calls=LOADER)
def workers_draw_from_numpy(call):
    """A loader has workers and no `worker_init_fn`, and its dataset's code uses `numpy.random`."""
    if not call.given.get("num_workers") or call.given.get("worker_init_fn"):
        return None
    datasets = datasets_in(call.given["dataset"]) if "numpy" in sys.modules else ()
    methods = [
        one
        for dataset in datasets
        for one in vars(type(dataset)).values()
        if inspect.isfunction(one)
    ]
    draws = any_of(of_function(method, "uses_module", "numpy.random") for method in methods)
    return methods and only_if("its dataset draws from NumPy in a worker", draws)


def sampler_of(loader):
    batches = loader.batch_sampler
    return batches.sampler if isinstance(batches, data.BatchSampler) else loader.sampler


def permutes(sampler):
    is_torchs = (
        type(sampler).__iter__ is data.RandomSampler.__iter__ if sampler is not None else False
    )
    return is_torchs and not sampler.replacement


@trigger("sampler-draws-spare-permutation", calls=f"{LOADER}.__iter__")
def generator_shuffles_again(call):
    """A loader begins a second epoch of shuffling from a generator that the program gave it."""
    sampler = sampler_of(call.owner)
    if not isinstance(sampler, data.RandomSampler) or sampler not in GIVEN_GENERATOR:
        return None
    is_again = any(sampler.generator is earlier for earlier in SHUFFLED)
    SHUFFLED.append(sampler.generator)
    return is_again and permutes(sampler) and "it shuffles a second epoch from your generator"


@noting("sampler-draws-spare-permutation", calls="torch.utils.data.RandomSampler")
def note_generator(call):
    if call.given.get("generator") is not None:
        GIVEN_GENERATOR[call.owner] = True


@trigger("shuffle-uses-own-generator", calls="torch.utils.data.RandomSampler")
def seeded_shuffle_without_generator(call):
    """A seeded program shuffles without replacement, and gives the sampler no generator."""
    is_plain = call.given.get("generator") is None and not call.given.get("replacement")
    return is_plain and is_seeded() and "it shuffles from the global seed"


@trigger("samplers-draw-lazily", calls=f"{LOADER}.__iter__")
def unbatched_loader_has_random_sampler(call):
    """A seeded loader with no batching has a `SubsetRandomSampler` or a `WeightedRandomSampler`
    that draws from the loader's own generator."""
    loader, kinds = call.owner, (data.SubsetRandomSampler, data.WeightedRandomSampler)
    if loader.batch_sampler is None and type(loader.sampler) in kinds:
        is_shared = loader.sampler.generator is loader.generator
        return (
            is_shared and is_seeded(loader.generator) and "the loader draws from its sampler's seed"
        )
    return None


@trigger("random-split-takes-fractions", calls="torch.utils.data.random_split")
def lengths_are_fractions(call):
    """`random_split` is given fractions."""
    return any(0 < length < 1 for length in call.given["lengths"]) and "it passes fractions"


@trigger("sampler-deprecates-data-source", calls="torch.utils.data.Sampler")
def base_sampler_gets_dataset(call):
    """A sampler of the program's hands something other than None to the base constructor."""
    return call.argument(1, "data_source") is not None and base_sampler_gets_argument(call)


@trigger("sampler-loses-constructor", calls="torch.utils.data.Sampler")
def base_sampler_gets_argument(call):
    """A sampler of the program's hands an argument to the base constructor."""
    kinds = [kind for kind in type(call.owner).__mro__ if kind.__module__.startswith("torch.")]
    is_direct = kinds[0] is data.Sampler
    is_given = len(call.arguments) > 1 or bool(call.keywords)
    return is_direct and is_given and "it passes `data_source` to `Sampler`"


@trigger("random-sampler-takes-num-samples", calls="torch.utils.data.RandomSampler")
def part_is_drawn_without_replacement(call):
    """`RandomSampler` is given `num_samples` without replacement."""
    is_part = call.given.get("num_samples") is not None and not call.given.get("replacement")
    return is_part and "it passes `num_samples` without replacement"
