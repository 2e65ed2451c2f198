"""When two names mean one API."""


def short_name(api: str) -> str:
    """In a search `torch.clamp` and `Tensor.clamp_` are one, and so are `nn.ReLU` and `F.relu`."""
    return api.partition("(")[0].rpartition(".")[2].replace("_", "").lower()


def plain_name(api: str) -> str:
    """`torch.Tensor.clamp_` is `torch.clamp`. `nn.ReLU` and `F.relu` stay apart."""
    if api.startswith("torch.Tensor.") and not api.endswith("__"):
        return f"torch.{api.removeprefix('torch.Tensor.').removesuffix('_')}"
    return api


def same_api(one: str, other: str) -> bool:
    return plain_name(one) == plain_name(other)
