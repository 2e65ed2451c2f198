"""A whole `TransformerEncoder` that an older release pickled."""

import torch
from torch import nn

from torchmatrix import case, remedy


def old_encoder():
    """What unpickling makes of a file that predates `use_nested_tensor`."""
    layer = nn.TransformerEncoderLayer(4, 2, dim_feedforward=4, batch_first=True)
    state = vars(nn.TransformerEncoder(layer, 1, enable_nested_tensor=True))
    restored = nn.TransformerEncoder.__new__(nn.TransformerEncoder)
    restored.__setstate__({key: state[key] for key in state if key != "use_nested_tensor"})
    return restored.eval()


def padding_is_zero(encoder):
    padding = torch.tensor([[False, True], [False, False]])
    with torch.no_grad():
        output = encoder(torch.arange(16.0).view(2, 2, 4), src_key_padding_mask=padding)
    return not output[0, 1].any().item()


@case(
    "What does a `TransformerEncoder` from an old pickled model give at padded positions?",
    apis=["torch.nn.TransformerEncoder", "torch.load"],
    needs=["torch.nn.TransformerEncoder(enable_nested_tensor)"],
    causes={"2.1": "encoder-asks-for-new-option"},
    only_on="cpu",
)
def test_old_pickled_encoder(observe):
    """A classifier takes the mean over all positions, the padded ones too."""
    observe("output", padding_is_zero=padding_is_zero(old_encoder()))


@remedy(
    "After loading, set `use_nested_tensor = True` on each `TransformerEncoder`.",
    of=test_old_pickled_encoder,
    needs=["torch.nn.TransformerEncoder(enable_nested_tensor)"],
    price="Do so only if its layers are `batch_first`, and not `norm_first`.",
)
def test_old_pickled_encoder_remedy(observe):
    encoder = old_encoder()
    encoder.use_nested_tensor = True
    observe("output", padding_is_zero=padding_is_zero(encoder))
