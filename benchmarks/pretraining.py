"""Does pre-training help? Nearest-neighbour scene accuracy on UCM's validation images, before and after.

python -m benchmarks.pretraining UCM_FOLDER OUTPUT_FOLDER
"""

import sys
from pathlib import Path

import torch
from torch.nn import functional

from modeling_rscap.data import DatasetOptions, load_corpus
from modeling_rscap.loading import quieten_transformers
from modeling_rscap.models.encoder import region_features
from modeling_rscap.models.processing import CaptionImageProcessor
from modeling_rscap.trainers.backbones import load_backbone
from modeling_rscap.trainers.run import train
from modeling_rscap.trainers.settings import resolve_settings

BACKBONE, SIZE = "tiny-resnet", 64
CHANGES = {
    "backbone": BACKBONE,
    "random_start": True,
    "image_size": SIZE,
    "pretrain_view_size": SIZE,
    "pretrain_epochs": 20,
    "pretrain_learning_rate": 3e-3,
    "pretrain_hidden_size": 256,
    "pretrain_projection_size": 64,
    "pretrain_decay": 0.99,
    "cross_entropy": False,
    "scst": False,
}


@torch.no_grad()
def measure(backbone, corpus, fit_batch_norm=False):
    """The accuracy of the nearest training image's scene, and the spread of the features (0 in a collapse)."""
    processor = CaptionImageProcessor(SIZE, backbone.mean, backbone.std)
    features, scenes = {}, {}
    for split in ("train", "validation"):
        samples = corpus.split(split)
        pixels = processor([corpus.read_rgb(sample) for sample in samples], return_tensors="pt")["pixel_values"]
        if fit_batch_norm and split == "train":  # any training does this much, so it is no credit to the loss
            for batch in torch.randperm(len(pixels)).repeat(2).split(64):
                backbone.model.train()(pixels[batch])
            backbone.model.eval()
        pooled = torch.cat([region_features(backbone.model, batch, 1)[:, 0] for batch in pixels.split(128)])
        features[split] = functional.normalize(pooled, dim=1)
        scenes[split] = torch.tensor([(int(Path(sample.id).stem) - 1) // 100 for sample in samples])
    nearest = (features["validation"] @ features["train"].T).argmax(1)
    accuracy = (scenes["train"][nearest] == scenes["validation"]).float().mean()
    return f"accuracy {accuracy:.1%}, spread {features['validation'].var(0).sum().sqrt():.2f}"


if __name__ == "__main__":
    quieten_transformers()
    dataset, output = DatasetOptions(sys.argv[1]), Path(sys.argv[2])
    settings = resolve_settings("sfrc", "paper", CHANGES)
    torch.manual_seed(settings.seed)
    start = load_backbone(BACKBONE, True, SIZE)
    print("before:", measure(start, load_corpus(dataset)))
    print("with batch-norm statistics fitted:", measure(start, load_corpus(dataset), True), flush=True)
    train("sfrc", dataset, settings, output)
    print("after:", measure(load_backbone(str(output / "pretrain" / "backbone"), False, SIZE), load_corpus(dataset)))
