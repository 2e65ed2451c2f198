"""Making a trained model smaller with torch's own quantisation."""

import inspect

import torch
from torch import nn, quantization

from torchmatrix import case, remedy


@case(
    "Can I still call `quantize_dynamic`?",
    apis=["torch.quantization.quantize_dynamic", "torch.ao.quantization.quantize_dynamic"],
    causes={"2.8": "quantisation-is-deprecated", "2.13": "quantised-tensors-are-deprecated"},
    only_on="cpu",
    no_remedy="Its replacement is in another package, torchao, which older releases cannot use.",
)
def test_quantising_dynamically(observe):
    """It is the one line that makes a language model smaller for serving on a CPU."""
    model = quantization.quantize_dynamic(nn.Sequential(nn.Linear(2, 1)), {nn.Linear})
    observe("quantised", weight=model[0].weight().dtype, output=model(torch.ones(1, 2)).dtype)


@case(
    "Can I still make a quantised tensor?",
    apis=["torch.quantize_per_tensor", "torch.quantize_per_channel"],
    causes={"2.13": "quantised-tensors-are-deprecated"},
    only_on="cpu",
)
def test_quantising_a_tensor(observe):
    """Code that stores features or weights in eight bits starts here."""
    tensor = torch.quantize_per_tensor(torch.tensor([0.5, 1.0]), 0.1, 0, torch.quint8)
    observe("stored", tensor.int_repr())


@remedy(
    "Round the values yourself, and keep them in a plain tensor of integers.",
    of=test_quantising_a_tensor,
    price="You carry the scale beside it, and the quantised layers do not take it.",
)
def test_quantising_a_tensor_remedy(observe):
    observe("stored", (torch.tensor([0.5, 1.0]) / 0.1).round().clamp(0, 255).to(torch.uint8))


def quantised_encoder_layer():
    layer = nn.TransformerEncoderLayer(4, 2, dim_feedforward=4, batch_first=True).eval()
    return quantization.quantize_dynamic(layer, {nn.Linear})


@case(
    "Does a `TransformerEncoderLayer` run after `quantize_dynamic`?",
    apis=["torch.quantization.quantize_dynamic", "torch.nn.TransformerEncoderLayer"],
    needs=["torch.nn.TransformerEncoderLayer(batch_first)"],
    causes={
        "1.12": "fast-path-reads-quantised-weights",
        "2.8": "quantisation-is-deprecated",
        "2.13": "quantised-tensors-are-deprecated",
    },
    only_on="cpu",
)
def test_quantised_encoder_layer(observe):
    """Nearly all of its weights are in linear layers, which is what `quantize_dynamic` is for."""
    observe("output", shape=list(quantised_encoder_layer()(torch.ones(1, 3, 4)).shape))


@remedy(
    "Set `activation_relu_or_gelu = False` on each layer, which keeps it off the fused kernel.",
    of=test_quantised_encoder_layer,
    needs=["torch.nn.TransformerEncoderLayer(batch_first)"],
    price="The attribute is not documented.",
)
def test_quantised_encoder_layer_remedy(observe):
    layer = quantised_encoder_layer()
    layer.activation_relu_or_gelu = False
    observe("output", shape=list(layer(torch.ones(1, 3, 4)).shape))


def block():
    return nn.Sequential(nn.Conv2d(1, 1, 1), nn.BatchNorm2d(1))


@case(
    "Can `fuse_modules` fuse a convolution and a batch norm in training mode?",
    apis=["torch.quantization.fuse_modules", "torch.ao.quantization.fuse_modules_qat"],
    causes={"1.11": "fusing-needs-evaluation"},
    only_on="cpu",
)
def test_fusing_for_training(observe):
    """Quantisation-aware training starts with this step."""
    observe("fused", type(quantization.fuse_modules(block(), [["0", "1"]])[0]).__name__)


@remedy(
    "Call `torch.ao.quantization.fuse_modules_qat` where it exists.",
    of=test_fusing_for_training,
    price="None.",
)
def test_fusing_for_training_remedy(observe):
    try:
        from torch.ao.quantization import fuse_modules_qat
    except ImportError:
        fused = quantization.fuse_modules(block(), [["0", "1"]])
    else:
        fused = fuse_modules_qat(block(), [["0", "1"]])
    observe("fused", type(fused[0]).__name__)


def configured_for_training():
    model = nn.Sequential(nn.Linear(2, 1)).eval()
    fake = quantization.default_weight_fake_quant
    model.qconfig = quantization.QConfig(activation=nn.Identity, weight=fake)
    return model


@case(
    "Can `prepare_qat` take a model in evaluation mode?",
    apis=["torch.quantization.prepare_qat", "torch.ao.quantization.prepare_qat"],
    causes={"1.11": "qat-needs-training-mode", "2.8": "quantisation-is-deprecated"},
    only_on="cpu",
)
def test_preparing_qat_in_evaluation(observe):
    """A script measures the float model's accuracy first, and so leaves it in evaluation mode."""
    model = quantization.prepare_qat(configured_for_training())
    observe("prepared", fakes_weights=hasattr(model[0], "weight_fake_quant"))


@remedy("Call `model.train()` first.", of=test_preparing_qat_in_evaluation, price="None.")
def test_preparing_qat_in_evaluation_remedy(observe):
    model = quantization.prepare_qat(configured_for_training().train())
    observe("prepared", fakes_weights=hasattr(model[0], "weight_fake_quant"))


def model_and_configuration():
    observer = quantization.MinMaxObserver
    config = quantization.QConfig(activation=observer, weight=quantization.default_weight_observer)
    return nn.Sequential(nn.Linear(2, 1)).eval(), {"": config}


@case(
    "Can I call `prepare_fx` without example inputs?",
    apis=["torch.quantization.quantize_fx.prepare_fx", "torch.ao.quantization.quantize_fx"],
    causes={"1.13": "prepare-fx-needs-examples", "2.8": "quantisation-is-deprecated"},
    only_on="cpu",
)
def test_preparing_a_graph_for_quantisation(observe):
    """The first tutorials of graph mode pass only the model and its configuration."""
    from torch.quantization.quantize_fx import prepare_fx

    model, configuration = model_and_configuration()
    observe("output", shape=list(prepare_fx(model, configuration)(torch.ones(1, 2)).shape))


@remedy(
    "Pass `example_inputs` where it exists.",
    of=test_preparing_a_graph_for_quantisation,
    price="None.",
)
def test_preparing_a_graph_for_quantisation_remedy(observe):
    from torch.quantization.quantize_fx import prepare_fx

    (model, configuration), batch = model_and_configuration(), torch.ones(1, 2)
    if "example_inputs" in inspect.signature(prepare_fx).parameters:
        prepared = prepare_fx(model, configuration, example_inputs=(batch,))
    else:
        prepared = prepare_fx(model, configuration)
    observe("output", shape=list(prepared(batch).shape))
