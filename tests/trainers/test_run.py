import json
import shutil
from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close
from transformers import AutoModel, Dinov2Config

from modeling_rscap.app.captioner import Captioner
from modeling_rscap.app.cli import main
from modeling_rscap.data import DatasetOptions, load_corpus
from modeling_rscap.data.synthetic import write_scenes
from modeling_rscap.data.vocabulary import split_words
from modeling_rscap.loading import load_model
from modeling_rscap.metrics import score
from modeling_rscap.models.captioner import CaptionerModel
from modeling_rscap.models.configuration import EOS
from modeling_rscap.models.processing import CaptionImageProcessor
from modeling_rscap.trainers import captioning
from modeling_rscap.trainers.backbones import load_backbone
from modeling_rscap.trainers.training_data import nested_subset
from tests.trainers.runs import EVERY_STAGE, command, logged, train, weights


@pytest.fixture(scope="module")
def corpus(scenes):
    return load_corpus(DatasetOptions(scenes))


def validation_score(folder, corpus):
    samples = corpus.split("validation")
    captions = Captioner.load(folder).caption([corpus.read_rgb(sample) for sample in samples])
    return score([caption.text for caption in captions], [list(sample.captions) for sample in samples])["cider_d"]


def seen(model, corpus, samples):
    return model.was_trained_on([corpus.describe(sample).digest for sample in samples])


@pytest.mark.parametrize("trained", ["trained_sfrc", "trained_pmm"])
def test_training_learns_and_keeps_the_best_weights(trained, corpus, request):
    folder = request.getfixturevalue(trained)
    scores = logged(folder, "cross_entropy", "eval_cider_d")
    assert validation_score(folder, corpus) == pytest.approx(max(scores))
    assert max(scores) > 1.5


@pytest.mark.parametrize("method", ["sfrc", "pmm"])
def test_every_stage_in_mixed_precision(scenes, corpus, tmp_path, method, capsys):
    folder = train(scenes, tmp_path, f"{EVERY_STAGE} --mixed_precision bf16 --max_steps 2", method)
    assert capsys.readouterr().out == f"{folder}\n"
    for name in ("reward", "advantage_spread", "length", "bad_endings", "eval_teacher_cider_d"):
        assert len(logged(folder, "scst", name)) == 1
    assert {tensor.dtype for tensor in weights(folder).values()} == {torch.float32, torch.int64}


def test_validation_chooses_between_teacher_and_student(scenes, corpus, trained_pmm, tmp_path):
    # The student is wrecked; the teacher barely moves from the trained model.
    flags = f"--init_from {trained_pmm} --epochs 1 --learning_rate 3 --self_ensemble --ensemble_decay 0.99999"
    folder = train(scenes, tmp_path, flags)
    (teacher,), (student,) = (
        logged(folder, "cross_entropy", f"eval_{name}_cider_d") for name in ("teacher", "student")
    )
    assert validation_score(folder, corpus) == pytest.approx(teacher)
    assert teacher > student


@pytest.mark.parametrize("search", ["beam", "sample"])
def test_scst_never_leaves_a_worse_model(scenes, trained_pmm, tmp_path, search):
    flags = f"--no-cross_entropy --scst --scst_learning_rate 3 --scst_baseline greedy --scst_search {search}"
    folder = train(scenes, tmp_path, f"--init_from {trained_pmm} {flags} --scst_epochs 9 --patience 2")
    entering, *later = logged(folder, "scst", "eval_cider_d")
    assert len(later) == 2 and max(later) < entering
    assert_close(weights(folder), weights(trained_pmm), rtol=0, atol=0)


def test_scst_passes_over_a_higher_score_with_a_caption_that_never_ends(scenes, trained_pmm, tmp_path, monkeypatch):
    scores, endings = iter([1.0, 2.0, 4.0, 3.0]), iter([EOS, EOS, EOS + 2, EOS + 2])
    generate = CaptionerModel.generate

    def with_ending(self, **inputs):
        sequences = generate(self, **inputs)
        sequences[0, sequences[0] == EOS] = next(endings)
        return sequences

    monkeypatch.setattr(CaptionerModel, "generate", with_ending)
    monkeypatch.setattr(captioning, "CiderD", lambda _: SimpleNamespace(score=lambda *_: torch.tensor(next(scores))))
    folder = train(scenes, tmp_path, f"--init_from {trained_pmm} --no-cross_entropy --scst --scst_epochs 3")
    assert logged(folder, "scst", "eval_unended") == [0, 0, 1, 1]
    assert logged(folder, "scst", "eval_kept_cider_d") == [1, 2, 2, 2]
    assert json.loads((folder / "scst/checkpoint-9/best.json").read_text())["step"] == 3


def test_a_fraction_is_nested_and_has_its_own_vocabulary(scenes, corpus, tmp_path):
    subsets = [nested_subset(corpus.split("train"), fraction, 0) for fraction in (0.025, 0.6, 0.8, 1.0)]
    assert [len(subset) for subset in subsets] == [4, 96, 128, 160]
    assert set(subsets[0]) < set(subsets[1]) < set(subsets[2])
    model, processor = load_model(train(scenes, tmp_path, "--train_fraction 0.025 --max_steps 1"))
    words = {word for sample in subsets[0] for caption in sample.captions for word in split_words(caption)}
    assert set(processor.tokenizer.get_vocab()) == words | set(processor.tokenizer.all_special_tokens)
    assert seen(model, corpus, corpus.split("train")) == [sample in subsets[0] for sample in corpus.split("train")]


def test_continuing_on_twenty_new_images_extends_the_vocabulary(trained_pmm, corpus, tmp_path, capsys):
    new = write_scenes(tmp_path / "new", 20, seed=7)
    metadata = new / "metadata.jsonl"
    metadata.write_text(metadata.read_text().replace('["', '["Überall '), encoding="utf-8")
    flags = f"--init_from {trained_pmm} --train_fraction 1 --max_steps 2 --learning_rate 0 --no-train_encoder --scst"
    model, processor = load_model(train(new, tmp_path / "run", flags))
    notes = capsys.readouterr().err
    assert "kept the final weights; 2 validation images are too few" in notes and "scst: left out" in notes

    old_model, old_processor = load_model(trained_pmm)
    known = len(old_processor.tokenizer)
    assert old_processor.tokenizer.get_vocab().items() < processor.tokenizer.get_vocab().items()
    assert processor.tokenizer.convert_tokens_to_ids("überall") >= known
    assert_close(model.decoder.head.weight[:known], old_model.decoder.head.weight)
    assert model.config.num_training_images == 160 + 16
    assert all(seen(model, corpus, corpus.split("train")))


def test_pretraining_alone_leaves_a_backbone_that_remembers_its_images(scenes, corpus, tmp_path):
    flags = f"--pretrain --no-cross_entropy --max_steps 2 --pretrain_images {scenes}"
    backbone = train(scenes, tmp_path / "first", flags) / "pretrain" / "backbone"
    folder = train(scenes, tmp_path / "second", f"--backbone {backbone} --no-train_encoder --max_steps 1")
    model, _ = load_model(folder)
    assert_close(model.backbone.state_dict(), weights(backbone), rtol=0, atol=0)
    assert all(seen(model, corpus, corpus.split("train")))
    assert not any(seen(model, corpus, corpus.split("validation") + corpus.split("test")))


def test_pretraining_ends_with_the_batch_norm_statistics_of_whole_training_images(scenes, corpus, tmp_path):
    flags = "--pretrain --no-cross_entropy --max_steps 2 --pretrain_view_size 16 --train_fraction 1"
    backbone = load_backbone(str(train(scenes, tmp_path, flags) / "pretrain" / "backbone"), False, 64)
    images = [corpus.read_rgb(sample) for sample in corpus.split("train")]
    pixels = CaptionImageProcessor(64, backbone.mean, backbone.std)(images, return_tensors="pt")["pixel_values"]
    stem = backbone.model.embedder.embedder
    variance, mean = torch.var_mean(stem.convolution(pixels), dim=(0, 2, 3))
    assert_close(stem.normalization.running_mean, mean, atol=0.005, rtol=0)
    assert_close(stem.normalization.running_var, variance, atol=0, rtol=0.1)


def test_a_caption_past_the_limit_is_refused_not_cut(scenes, tmp_path, capsys):
    metadata = shutil.copytree(scenes, tmp_path / "scenes") / "metadata.jsonl"
    rows = [{**json.loads(line), "captions": ["word " * 201]} for line in metadata.read_text().splitlines()]
    metadata.write_text("\n".join(map(json.dumps, rows)))
    assert main(command(metadata.parent, tmp_path / "run")) == 1
    assert "has 201 words, past the limit of 200" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_a_stated_ground_size_is_kept_for_tiling(scenes, tmp_path):
    processor = load_model(train(scenes, tmp_path, "--max_steps 1 --ground_size 80"))[1]
    assert processor.image_processor.ground_size == 80


def test_the_default_recipe_keeps_its_feature_scaling_and_decoding_with_the_model(scenes, corpus, tmp_path):
    vision = Dinov2Config(hidden_size=8, num_hidden_layers=3, num_attention_heads=2, initializer_range=1.0)
    AutoModel.from_config(vision).save_pretrained(tmp_path / "vit")
    flags = f"--recipe fast --backbone {tmp_path / 'vit'} --image_size 56 --max_steps 4"
    folder = train(scenes, tmp_path / "run", flags)
    model, processor = load_model(folder)
    images = [corpus.read_rgb(sample) for sample in nested_subset(corpus.split("train"), 0.13, 0)]
    pooled = model.standardizer(model.encode(processor(images=images, return_tensors="pt")["pixel_values"])).mean(1)
    assert_close(pooled.mean(0), torch.zeros(3 * 8), atol=1e-3, rtol=0)
    assert 0.8 < pooled.std(0).median() / model.standardizer.SPREAD <= 1
    assert model.generation_config.consensus_temperature > 0
    assert validation_score(folder, corpus) == pytest.approx(max(logged(folder, "cross_entropy", "eval_cider_d")))
