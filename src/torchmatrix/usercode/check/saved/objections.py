"""What one release has against the contents of a saved file, by the table of APIs."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from torchmatrix.changes.certainty import Certainty
from torchmatrix.changes.kinds import Kind
from torchmatrix.corpus.apis.table import ApiTable
from torchmatrix.corpus.rules.book import load_rules
from torchmatrix.probe.saved.contents import ARCHIVE, PICKLE, SERIES, TAR, TORCHSCRIPT, Contents
from torchmatrix.text import at_most

BY_DEFAULT, ON_REQUEST = "load-defaults-to-weights-only", "torch.load(weights_only)"
SCRIPTED, OLD_FORMAT = "jit-load-is-removed", "load-refuses-old-format"
OF_WEIGHTS_ONLY = (BY_DEFAULT, ON_REQUEST, OLD_FORMAT)
# Where a case has shown what the lack of an attribute does.
_CAUSES = {
    ("GELU", "approximate"): "gelu-reads-new-option",
    ("TransformerEncoder", "use_nested_tensor"): "encoder-asks-for-new-option",
    ("TransformerEncoderLayer", "norm_first"): "encoder-layer-reads-new-option",
    ("Upsample", "recompute_scale_factor"): "upsample-reads-new-option",
}
_SPARSE = "torch._utils:_rebuild_sparse_tensor"  # its tuple of parts has grown
_MOST_NAMED = 3
_CONVERT = "Load it on a release that can, and save its `state_dict()` instead."
_REBUILD = "Build the model from its code, and load the `state_dict()` of the unpickled one."
_TRUST = "If you trust the file, pass `weights_only=False`, which can run any code in it."


@dataclass(frozen=True)
class Objection:
    """Two are equal if they are about the same thing."""

    case: str  # a cause, or else the name that it is about
    kind: Kind
    what: str = field(compare=False)
    advice: str = field(compare=False)
    certainty: Certainty = field(default=Certainty.CERTAIN, compare=False)
    error: str | None = field(default=None, compare=False)  # which loading raises


@dataclass(frozen=True)
class Options:
    """How a file is loaded."""

    weights_only: bool | None = None
    allowed: Collection[str] = ()  # the last part of each name that the project has marked safe
    may_allow_more: bool = False

    @property
    def may_allow_dtypes(self) -> bool:
        """NumPy's dtypes have classes of their own, which the pickle does not name."""
        return self.may_allow_more or any(name.endswith("DType") for name in self.allowed)


def objections(
    contents: Contents, options: Options, release: str, table: ApiTable
) -> list[Objection]:
    if contents.format == TORCHSCRIPT:
        what, is_gone = "it is a TorchScript archive", table.has("torch.jit.load", release) is False
        return [Objection(SCRIPTED, Kind.BREAKS, what, _CONVERT)] if is_gone else []
    return [
        *_of_weights_only(contents, options, release, table),
        *_of_lost_names(contents, release, table),
        *_of_layers(contents, release, table),
    ]


def is_tied_to_its_release(contents: Contents) -> bool:
    """An older release than the one that saved it may fail on what no table shows."""
    return contents.format == TORCHSCRIPT or _SPARSE in contents.globals


def _of_weights_only(
    contents: Contents, options: Options, release: str, table: ApiTable
) -> Iterator[Objection]:
    safe, facts = table.safe_globals(release), table.unpickling(release)
    is_on = (
        table.loads_weights_only(release) if options.weights_only is None else options.weights_only
    )
    if not (is_on and safe and facts) or contents.format == PICKLE:
        return
    case = BY_DEFAULT if options.weights_only is None else ON_REQUEST

    def refusal(what: str, instead: str, *, is_sure: bool = True) -> Objection:
        certainty = Certainty.CERTAIN if is_sure else Certainty.POSSIBLE
        error = "RuntimeError" if contents.format == TAR else "UnpicklingError"
        return Objection(case, Kind.BREAKS, what, f"{_TRUST} {instead}", certainty, error)

    unsafe = [name for name in map(_dotted, contents.globals) if name not in safe]
    refused = [name for name in unsafe if name.rpartition(".")[2] not in options.allowed]
    unread = sorted(set(contents.opcodes).difference(facts["opcodes"]))
    again = "Or load it on an older release, and save it again"
    if contents.format == SERIES and _refuses_old_format(release):
        yield replace(refusal("it is not in the zip format", f"{again}."), case=OLD_FORMAT)
    if contents.format == TAR and table.loads_weights_only(release):
        yield refusal("it is in torch's first format, a tar archive", f"{again}.")
    elif unread and contents.protocol != 2:
        protocol = contents.protocol or "0 or 1"
        yield refusal(f"it has pickle protocol {protocol}", f"{again} with the default protocol.")
    elif refused and not options.may_allow_more:
        is_sure = not all(name.startswith("torch.distributed.") for name in refused)
        instead = "Or save only tensors, numbers, strings and plain containers."
        yield refusal(
            f"it holds {_listed(refused)}", instead, is_sure=is_sure
        )  # imports allow some
    elif unread:
        yield refusal(f"its pickle has the opcode `{unread[0]}`", f"{again} without that value.")
    elif containers := [*contents.extended, *(() if facts["fills_any"] else contents.filled)]:
        filled = _listed(list(map(_dotted, containers)))
        yield refusal(f"it holds {filled} with items", "Marking that class safe does not help.")
    elif refused:
        yield refusal(f"it holds {_listed(refused)}", "Or mark all of that safe.", is_sure=False)
    elif "numpy.dtype" in unsafe and not options.may_allow_dtypes:
        instead = "Or mark the class of each dtype safe too, such as `np.dtypes.Float64DType`."
        yield refusal("it holds a NumPy dtype", instead)


def _refuses_old_format(release: str) -> bool:
    """Its case says so, and not the table."""
    rules = load_rules()
    return any(rules.effects(rule, None, [release]) for rule in rules.by_cause[OLD_FORMAT])


def _of_lost_names(contents: Contents, release: str, table: ApiTable) -> Iterator[Objection]:
    for module, _, name in (one.partition(":") for one in contents.globals):
        if module.partition(".")[0] != "torch":
            continue
        homes = [module]
        if module == "torch.tensor" and contents.format == ARCHIVE:  # `torch.load` renames it
            homes.append("torch._tensor")
        if all(_is_lost(home, name, release, table) for home in homes):
            what = f"it holds `{module}.{name}`, which torch {release} does not have"
            yield Objection(f"{module}.{name}", Kind.BREAKS, what, _CONVERT, error="AttributeError")


def _is_lost(module: str, name: str, release: str, table: ApiTable) -> bool:
    return (
        table.module(module, release).is_absent or table.has(f"{module}.{name}", release) is False
    )


def _of_layers(contents: Contents, release: str, table: ApiTable) -> Iterator[Objection]:
    facts = table.unpickling(release) if contents.layers else None
    for kind, attributes in contents.layers if facts else ():
        name = kind.partition(":")[2]
        for attribute, how in (facts or {})["needs"].get(_dotted(kind), {}).items():
            if attribute not in attributes:
                cause = _CAUSES.get((name, attribute), f"torch.nn.{name}.{attribute}")
                verb = {"always": "reads", "sometimes": "may read", "asks": "asks for"}[how]
                what = f"its `{name}` has no `{attribute}`, which torch {release} {verb}"
                certainty = Certainty.CERTAIN if how == "always" else Certainty.POSSIBLE
                effect = Kind.SILENT if how == "asks" else Kind.BREAKS
                yield Objection(cause, effect, what, _REBUILD, certainty)


def _dotted(name: str) -> str:
    return name.replace(":", ".")


def _listed(names: list[str]) -> str:
    return ", ".join(at_most([f"`{name}`" for name in names], _MOST_NAMED))
