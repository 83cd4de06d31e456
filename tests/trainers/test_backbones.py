import copy

import pytest
import torch
import transformers
from torch.testing import assert_close
from transformers import AutoModel

from modeling_rscap.auto import MODELS
from modeling_rscap.errors import InputError
from modeling_rscap.models.encoder import feature_size, region_features, usable_layers
from modeling_rscap.trainers.backbones import load_backbone

VIT = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 16, "image_size": 32}
TIMM_VIT = {"embed_dim": 12, "depth": 1, "num_heads": 2, "reg_tokens": 4}
# name: (config, regions and channels at 64 pixels)
FAMILIES = {
    "resnet": (transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8, 12], depths=[1, 1]), (64, 12)),
    "vit": (transformers.ViTConfig(**VIT, intermediate_size=8), (16, 12)),
    "deit": (transformers.DeiTConfig(**VIT, intermediate_size=8), (16, 12)),
    "dinov2": (transformers.Dinov2Config(**VIT), (16, 12)),
    "registers": (transformers.Dinov2WithRegistersConfig(**VIT, num_register_tokens=12), (16, 12)),
    "clip": (transformers.CLIPConfig(vision_config=VIT, text_config={**VIT, "vocab_size": 9}), (16, 12)),
    "timm-resnet": (transformers.TimmWrapperConfig(architecture="test_resnet"), (4, 96)),
    "timm-vit": (transformers.TimmWrapperConfig(architecture="vit_tiny_patch16_224", model_args=TIMM_VIT), (16, 12)),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_backbone_keeps_its_features_in_a_captioner_and_in_a_backbone_folder(family, tmp_path):
    config, shape = FAMILIES[family]
    AutoModel.from_config(config).save_pretrained(tmp_path / "source")
    backbone = load_backbone(str(tmp_path / "source"), False, 64)
    pixels = torch.randn(2, 3, 64, 64)
    expected = region_features(backbone.model, pixels, None)
    assert expected.shape[1:] == shape

    backbone.training_images = ["ab" * 32]
    backbone.save(tmp_path / "backbone", 64)
    again = load_backbone(str(tmp_path / "backbone"), False, 64)
    assert_close(region_features(again.model, pixels, None), expected)
    assert again.training_images == ["ab" * 7 + "a"]

    config = MODELS["sfrc"].config_class(vision_config=again.model.config, hidden_size=4, embedding_size=4)
    MODELS["sfrc"](config, again.model).save_pretrained(tmp_path / "captioner")
    assert_close(AutoModel.from_pretrained(tmp_path / "captioner").encode(pixels), expected)
    assert str(tmp_path) not in (tmp_path / "captioner" / "config.json").read_text()


def test_patches_come_out_row_by_row_without_the_class_token():
    backbone, pixels = AutoModel.from_config(FAMILIES["dinov2"][0]).eval(), torch.randn(1, 3, 64, 64)
    patches = backbone(pixels).last_hidden_state[:, 1:]
    assert_close(region_features(backbone, pixels, None), patches)
    assert_close(region_features(backbone, pixels, 2)[:, 1], patches[:, [2, 3, 6, 7]].mean(1))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_plain_transformer_gives_several_layers_and_any_other_its_last(family, tmp_path):
    config = copy.deepcopy(FAMILIES[family][0])
    if is_plain := "resnet" not in family and "timm" not in family:
        getattr(config, "vision_config", config).num_hidden_layers = 5
    AutoModel.from_config(config).save_pretrained(tmp_path)
    backbone, pixels = load_backbone(str(tmp_path), False, 32).model, torch.randn(2, 3, 32, 32)
    layers = usable_layers(backbone, 4)
    assert layers == (3 if is_plain else 1)
    features = region_features(backbone, pixels, None, layers)
    assert features.shape[2] == feature_size(backbone, layers)
    if is_plain:
        hidden = torch.nn.LayerNorm(12)(torch.stack(backbone(pixels, output_hidden_states=True).hidden_states))
        assert_close(features[:, 3], torch.cat([*hidden[[1, 3, 5], :, -1], hidden[5, :, 0]], dim=1))


def test_the_default_is_the_papers_resnet_101_on_its_own_grid():
    model = MODELS["pmm"](MODELS["pmm"].config_class()).eval()
    assert sum(weight.numel() for weight in model.backbone.parameters()) == 42_500_160
    features = model.encode(torch.randn(1, 3, 256, 256))
    assert features.shape == (1, 64, 2048)
    assert model.generate(image_features=features, max_new_tokens=3).shape[1] > 1


def test_a_backbone_that_shuffles_its_patches_is_refused(tmp_path):
    AutoModel.from_config(transformers.ViTMAEConfig(**VIT, mask_ratio=0.0)).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="other features each time"):
        load_backbone(str(tmp_path), False, 64)


def test_a_missing_backbone_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot open the backbone"):
        load_backbone(str(tmp_path), False, 64)
