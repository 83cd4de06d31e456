import torch
from transformers import ResNetConfig

from modeling_rscap.auto import MODELS

CHANNELS = 6
DECODERS = {
    "sfrc": ("sfrc", {}),
    "updown": ("pmm", {"attention_size": 5, "memory_slots": 0}),
    "pmm": ("pmm", {"attention_size": 5, "memory_slots": 3, "memory_size": 4}),
    "ntm": ("pmm", {"attention_size": 5, "memory_slots": 3, "memory_size": 4, "memory_update": "ntm"}),
}


def tiny_model(kind="pmm", vocab_size=9, seed=0, sharpness=3):
    """In double precision, with weights large enough that the image and the words so far matter."""
    method, options = DECODERS[kind]
    vision = ResNetConfig(embedding_size=4, hidden_sizes=[CHANNELS], depths=[1], layer_type="basic")
    config = MODELS[method].config_class(
        vision_config=vision, vocab_size=vocab_size, embedding_size=7, hidden_size=8, **options
    )
    torch.manual_seed(seed)
    model = MODELS[method](config).double().eval()
    with torch.no_grad():
        for weight in model.decoder.parameters():
            weight.mul_(sharpness).add_(0.1 * torch.randn_like(weight))
    return model


def random_features(images, regions=4, seed=0):
    return torch.randn(images, regions, CHANNELS, dtype=torch.double, generator=torch.Generator().manual_seed(seed))
