import base64
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.testing import assert_close
from transformers import AutoModel, AutoModelForImageTextToText, AutoProcessor

from modeling_rscap.app.captioner import Captioner
from modeling_rscap.errors import InputError
from modeling_rscap.loading import load_model
from modeling_rscap.models.pipeline import ImageToTextPipeline
from modeling_rscap.models.pmm import PMMModel
from tests.models.tiny import DECODERS, tiny_model


def test_a_saved_model_gives_the_same_captions_without_our_package(trained_sfrc, trained_pmm, scenes, tmp_path):
    paths = [str(path) for path in sorted(scenes.rglob("*.png"))[:5]]
    script = Path(__file__).with_name("use_without_package.py")
    command = [sys.executable, "-P", script, trained_sfrc, trained_pmm, json.dumps(paths), tmp_path]
    environment = {**os.environ, "HF_MODULES_CACHE": str(tmp_path / "modules")}
    result = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for folder, ways in zip((trained_sfrc, trained_pmm), json.loads(result.stdout), strict=True):
        expected = [caption.text for caption in Captioner.load(folder).caption([Image.open(path) for path in paths])]
        assert len(set(expected)) > 1
        assert ways == [expected] * 12


@pytest.mark.parametrize("auto_class", [AutoModel, AutoModelForImageTextToText])
def test_registered_classes_need_no_remote_code(trained_pmm, auto_class):
    model, processor = auto_class.from_pretrained(trained_pmm), AutoProcessor.from_pretrained(trained_pmm)
    assert type(model) is PMMModel
    inputs = processor(images=np.zeros((2, 9, 9, 3), np.uint8), captions=["a river", ["a forest", "a wide river"]])
    assert inputs["labels"].shape == (2, 2, 4)
    assert model(**inputs.convert_to_tensors("pt")).loss > 0


@pytest.mark.parametrize("kind", DECODERS)
def test_every_tensor_and_digest_comes_back(kind, tmp_path):
    model = tiny_model(kind).float()
    model.remember_training_images(["ab" * 32, "12" * 32])
    model.save_pretrained(tmp_path)
    loaded = AutoModel.from_pretrained(tmp_path, dtype=torch.float32)
    assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert loaded.half().was_trained_on(["12" * 32, "13" * 32]) == [True, False]


def test_a_tensor_missing_from_the_file_is_initialised_and_the_commands_refuse_it(tmp_path):
    tiny_model().float().save_pretrained(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    del weights["decoder.memory.initial_slots"]
    save_file(weights, tmp_path / "model.safetensors")
    memory = AutoModel.from_pretrained(tmp_path).decoder.memory
    assert 0.1 < memory.initial_slots.std() < 1
    assert memory.log_precision == weights["decoder.memory.log_precision"]
    with pytest.raises(InputError, match="initial_slots"):
        load_model(tmp_path)


def test_a_newer_format_is_refused(tmp_path):
    model = tiny_model()
    model.config.format_version += 1
    model.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="newer rscap"):
        load_model(tmp_path)


def test_a_frozen_encoder_stays_frozen_after_loading(tmp_path):
    tiny_model().save_pretrained(tmp_path)
    model = AutoModel.from_pretrained(tmp_path).train()
    model(torch.randn(2, 3, 16, 16), torch.tensor([[4, 2], [5, 2]])).loss.backward()
    assert not model.backbone.training
    assert all(weight.grad is None for weight in model.backbone.parameters())


def test_the_pipeline_does_not_clip_a_deep_image_behind_a_url(trained_pmm, tmp_path):
    Image.fromarray(np.arange(4096, dtype=np.uint16).reshape(64, 64)).save(tmp_path / "deep.png")
    model, processor = load_model(trained_pmm)
    captioner = ImageToTextPipeline(model, processor=processor)
    url = "data:image/png;base64," + base64.b64encode((tmp_path / "deep.png").read_bytes()).decode()
    pixels = captioner.preprocess(url)["pixel_values"]
    assert len(pixels[0, 0].unique()) > 200
    assert_close(pixels, captioner.preprocess(tmp_path / "deep.png")["pixel_values"])
