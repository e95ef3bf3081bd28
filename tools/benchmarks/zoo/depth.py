"""Depth from one image."""

import transformers

from .network import Layers, Network, keep_scale, pictures


def depth_anything(tiny: bool) -> Network:
    """Depth Anything Small with 4 of its 12 layers, on 4 images of 518 by 518."""
    backbone = transformers.Dinov2Config(
        image_size=64 if tiny else 518,
        hidden_size=48 if tiny else 384,
        num_attention_heads=6,
        num_hidden_layers=4,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone, reassemble_hidden_size=backbone.hidden_size, depth_estimation_type="metric"
    )
    model = transformers.DepthAnythingForDepthEstimation(config)
    module = Layers(lambda it, x: it.model(x).predicted_depth, model=model)
    return Network(keep_scale(module, 0.7), pictures(4, 518, 518, tiny))
