"""The zoo's models, by family."""

GROUP = "zoo"
# Each family is a module, and each of its models a function there, which gives a `Network`.
FAMILIES = {
    "classification": ("resnext", "efficientnet", "densenet"),
    "detection": ("yolo", "fcos", "detr"),
    "segmentation": ("deeplab", "unet", "segformer"),
    "depth": ("depth_anything",),
    "volumes": ("unet3d", "r2plus1d", "pointnet"),
    "diffusion": ("vae_decoder", "unet", "flux"),
    "upscaling": ("dense", "compact"),
    "translation": ("cyclegan",),
    "speech": ("conformer", "wav2vec2"),
    "vocoders": ("hifigan", "wavegan"),
    "recurrent": ("lstm", "crnn"),
    "graphs": ("sage", "gat"),
    "text": ("t5_encoder", "modernbert", "qwen3"),
}
CASES = {f"{GROUP}/{family}/{model}": (family, model) for family, models in FAMILIES.items() for model in models}
