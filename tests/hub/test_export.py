import json
import shutil

import numpy as np
import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from PIL import Image, PngImagePlugin
from safetensors.torch import load_file
from torch.testing import assert_close
from transformers import AutoModel, ResNetConfig

from modeling_rscap.data import DatasetOptions, load_corpus
from modeling_rscap.hub.card import CardDetails, make_card
from modeling_rscap.loading import load_model

SETTINGS = {"config", "generation_config", "processor_config", "tokenizer", "tokenizer_config"}


@pytest.fixture
def export(rscap, trained_pmm, tmp_path):
    return lambda *flags, model=trained_pmm: rscap("export", "--model", model, "--output_dir", tmp_path / "out", *flags)


def test_only_the_model_gets_out_of_a_run_folder(export, trained_pmm, evaluation, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up_secret")
    run = shutil.copytree(trained_pmm, tmp_path / "run")
    for name in ("notes.py", "secrets.json", "weights.bin", "README.md", "search.py"):
        (run / name).write_text("hf_made_up_secret")
    assert export("--evaluation", evaluation, model=run) == 0
    out = tmp_path / "out"
    code = {path.name for path in trained_pmm.glob("*.py")} | {"handler.py"}
    named = {f"{name}.json" for name in SETTINGS} | {"README.md", "model.safetensors", "requirements.txt"}
    assert {path.name for path in out.iterdir()} == code | named
    for path in out.iterdir():
        assert b"hf_made_up_secret" not in path.read_bytes() and bytes(tmp_path.parent) not in path.read_bytes()
    assert len({path.stat().st_mode for path in out.iterdir()}) == 1
    weights = load_file(out / "model.safetensors")
    assert_close(weights, load_file(run / "model.safetensors"), rtol=0, atol=0)
    assert len(weights["training_images"]) == 160
    requirements = (out / "requirements.txt").read_text()
    assert "transformers" in requirements and "rscap" not in requirements


def test_a_backbone_in_a_local_folder_is_not_named(rscap, export, scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    AutoModel.from_config(ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])).save_pretrained("mine/eyes")
    flags = ["--recipe", "demo", "--max_steps", 1, "--backbone", "mine/eyes"]
    assert rscap("train", "sfrc", "--dataset", scenes, "--output_dir", "run", *flags) == 0
    assert export(model="run") == 0
    assert not [path for path in (tmp_path / "out").iterdir() if b"mine/eyes" in path.read_bytes()]


def test_the_card_holds_the_real_scores_and_captions(export, evaluation, unseen, tmp_path):
    paths = list(unseen)[:3]
    flags = ["--license", "mit", "--base_model", "some/backbone", "--note", "A note."]
    assert export("--evaluation", evaluation, "--widget", *paths, *flags) == 0
    card, results = ModelCard.load(tmp_path / "out/README.md"), json.loads((evaluation / "metrics.json").read_bytes())
    assert (card.data.pipeline_tag, card.data.base_model, card.data.license) == (
        "image-to-text",
        "some/backbone",
        "mit",
    )
    assert card.data.datasets == [results["protocol"]["dataset"]]
    scores = {result.metric_type: result.metric_value for result in card.data.eval_results}
    assert scores == pytest.approx(results["scores"], abs=5e-5)
    first = card.data.eval_results[0]
    assert (first.dataset_split, first.dataset_config) == ("test", "random, seed 0")
    assert first.dataset_revision == results["protocol"]["annotation_hash"] and first.metric_args["num_beams"] == 5
    assert f"{results['scores']['cider_d']:.3f}" in card.text and "A note." in card.text
    assert "research only" not in card.text
    for entry, path in zip(card.data.widget, paths, strict=True):
        assert entry["output"]["text"] == unseen[path]
        np.testing.assert_array_equal(Image.open(tmp_path / "out" / entry["src"]), Image.open(path))


def test_a_widget_image_loses_its_name_and_tags(export, unseen, tmp_path):
    tags = PngImagePlugin.PngInfo()
    tags.add_text("place", "secret-site")
    Image.open(next(iter(unseen))).save(tmp_path / "secret-site.png", pnginfo=tags)
    assert export("--widget", tmp_path / "secret-site.png") == 0
    assert not [path for path in tmp_path.glob("out/**/*.*") if b"secret-site" in bytes(path) + path.read_bytes()]


def test_a_training_image_is_refused_under_any_name(export, scenes, tmp_path, capsys):
    Image.open(scenes / load_corpus(DatasetOptions(str(scenes))).split("train")[0].id).save(tmp_path / "copy.tif")
    assert export("--widget", tmp_path / "copy.tif") == 1
    assert "is a training image" in capsys.readouterr().err
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"images_seen_in_training": 3}, "was trained on"),
        ({"model_weights": "0" * 64}, "other weights"),
        (None, "not the output of `rscap evaluate`"),
    ],
)
def test_scores_that_are_not_this_models_own_are_refused(export, evaluation, change, message, tmp_path, capsys):
    results = json.loads((evaluation / "metrics.json").read_bytes())
    results["protocol"] = change and results["protocol"] | change
    (tmp_path / "metrics.json").write_text(json.dumps(results))
    assert export("--evaluation", tmp_path / "metrics.json") == 1
    assert message in capsys.readouterr().err


def test_a_folder_with_files_is_left_alone(rscap, trained_pmm, tmp_path, capsys):
    (tmp_path / "README.md").write_text("mine")
    assert rscap("export", "--model", trained_pmm, "--output_dir", tmp_path) == 1
    assert "not an empty folder" in capsys.readouterr().err and (tmp_path / "README.md").read_text() == "mine"


def test_names_and_captions_stay_text(trained_pmm):
    text = "<script>x</script> | [a](b) *c* &amp; {{ 1 + 1 }}"
    card = make_card(*load_model(trained_pmm), CardDetails("m", datasets=[text]), {"widget/1.png": text})
    page = MarkdownIt("commonmark").enable("table").render(card.text)
    assert page.count("&lt;script&gt;x&lt;/script&gt; | [a](b) *c* &amp;amp; {{ 1 + 1 }}") == 2
    assert card.data.widget[0]["output"]["text"] == text and " " not in card.data.datasets[0]


def test_a_public_dataset_brings_its_citation_and_its_terms(trained_sfrc):
    card = make_card(*load_model(trained_sfrc), CardDetails("m", datasets=["UCM_captions"]))
    assert card.data.datasets == ["UCM-Captions"] and card.data.eval_results is None
    assert all(words in card.text for words in ("research only", "CITS 2016", "Few-Shot", "No evaluation"))
