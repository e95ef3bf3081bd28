"""From a model of the zoo to its contest with eager PyTorch and torch.compile, in fp16."""

import importlib
from functools import partial
from pathlib import Path

import torch

import ingot

from .. import race
from ..case import Measure, Settings
from ..exports import converted, export, in_float32, vary_vectors, with_channels_last
from ..race import Workload
from ..whole_models import Contest, empty_caches
from .cases import CASES
from .network import Network


def network_of(name: str, tiny: bool) -> Network:
    family, model = CASES[name]
    network: Network = getattr(importlib.import_module(f".{family}", __package__), model)(tiny)
    network.module = vary_vectors(network.module).half()
    network.inputs = {key: converted(tensor, torch.half) for key, tensor in network.inputs.items()}
    return network


def program_of(name: str, network: Network, settings: Settings) -> Path | ingot.Program:
    if network.through_onnx:
        return export(name.replace("/", "-"), network.module, network.inputs, settings)
    return ingot.from_torch(torch.export.export(network.module, tuple(network.inputs.values())))


def workload(name: str, settings: Settings) -> Workload:
    race.configure_torch()
    network = network_of(name, settings.tiny)
    program = program_of(name, network, settings)
    # Without cuDNN, a large convolution would unfold into gigabytes, and recurrent weights would not be packed for it.
    torch.backends.cudnn.enabled = True
    module = network.module.to(settings.device)
    inputs = {key: tensor.to(settings.device) for key, tensor in network.inputs.items()}
    reference = in_float32(module, inputs)
    race.set_up_peer("attention_mask" in inputs)
    if isinstance(program, ingot.Program):
        inputs = dict(zip(program.get_parameter_names(), inputs.values(), strict=True))
    peer = partial(module, *with_channels_last(module, inputs))
    return Workload(program, inputs, reference, peer, "PyTorch")


def prepare(name: str, settings: Settings) -> Measure:
    empty_caches()
    return Contest(name, workload(name, settings), settings).measure
