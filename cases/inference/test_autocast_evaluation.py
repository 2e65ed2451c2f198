"""Evaluating a model under autocast."""

import torch
from torch import nn

from torchmatrix import case, remedy


def attend(mask):
    attention, x = nn.MultiheadAttention(4, 2).eval(), torch.ones(3, 1, 4)
    with torch.no_grad(), torch.autocast("cpu", dtype=torch.bfloat16):
        return attention(x, x, x, attn_mask=mask, need_weights=False)[0]


def causal_mask():
    return torch.full((3, 3), float("-inf")).triu(1)


@case(
    "Does attention take a float32 mask under autocast on the CPU?",
    apis=["torch.nn.MultiheadAttention", "torch.autocast", "torch.nn.TransformerEncoderLayer"],
    needs=["torch.autocast"],
    causes={"2.0": "cpu-autocast-leaves-mask-alone", "2.2": "cpu-autocast-casts-mask"},
    only_on="cpu",
)
def test_attention_mask_under_cpu_autocast(observe):
    """CLIP's text encoder keeps its causal mask in float32, and is often served on a CPU."""
    observe("output", dtype=attend(causal_mask()).dtype)


@remedy(
    "Give attention its masks as floats of autocast's dtype, with `-inf` for what is hidden.",
    of=test_attention_mask_under_cpu_autocast,
    needs=["torch.autocast"],
    price="A mask that holds biases keeps only three digits of them.",
)
def test_attention_mask_under_cpu_autocast_remedy(observe):
    observe("output", dtype=attend(causal_mask().to(torch.bfloat16)).dtype)


def self_attend():
    attention, x = nn.MultiheadAttention(4, 2, batch_first=True).eval(), torch.ones(1, 3, 4)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        return attention(x, x, x)[0]


@case(
    "Does a `batch_first` self-attention evaluate under autocast on the CPU?",
    apis=["torch.nn.MultiheadAttention", "torch.autocast"],
    needs=["torch.autocast"],
    causes={"1.12": "fast-path-misses-cpu-autocast", "2.2": "fused-attention-is-autocast"},
    only_on="cpu",
)
def test_self_attention_under_cpu_autocast(observe):
    """The same model trains under autocast, and fails at its first validation."""
    with torch.no_grad():
        observe("output", dtype=self_attend().dtype)


@remedy(
    "Evaluate it with gradients on, which keeps it off the fused kernel, and detach the result.",
    of=test_self_attention_under_cpu_autocast,
    needs=["torch.autocast"],
    price="It holds the activations of a batch, as in training. Its weights must need gradients.",
)
def test_self_attention_under_cpu_autocast_remedy(observe):
    observe("output", dtype=self_attend().detach().dtype)


def encoder_layer():
    return nn.TransformerEncoderLayer(4, 2, dim_feedforward=4, batch_first=True).eval()


def encode(layer):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        return layer(torch.ones(1, 3, 4))


@case(
    "What does a `batch_first` encoder layer return in evaluation, under autocast on the CPU?",
    apis=["torch.nn.TransformerEncoderLayer", "torch.nn.TransformerEncoder", "torch.autocast"],
    needs=["torch.autocast"],
    causes={"1.12": "fast-path-misses-cpu-autocast", "2.6": "fused-encoder-is-autocast"},
    only_on="cpu",
)
def test_encoder_layer_under_cpu_autocast(observe):
    """In training its last layer norm gives float32, and the code after it counts on that."""
    with torch.no_grad():
        observe("output", dtype=encode(encoder_layer()).dtype)


@remedy(
    "Evaluate it with gradients on, which keeps it off the fused kernel, and detach the result.",
    of=test_encoder_layer_under_cpu_autocast,
    needs=["torch.autocast"],
    price="It holds the activations of a batch, as in training. Its weights must need gradients.",
)
def test_encoder_layer_under_cpu_autocast_remedy(observe):
    observe("output", dtype=encode(encoder_layer()).detach().dtype)
