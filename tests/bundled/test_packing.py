import pytest
from huggingface_hub import ModelCard
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from modeling_rscap import bundled
from modeling_rscap.app.captioner import Captioner
from modeling_rscap.app.cli import main
from modeling_rscap.bundled import __main__ as packing
from modeling_rscap.errors import InputError
from modeling_rscap.loading import load_model
from tests.bundled.tiny import use_tiny_bundle


@pytest.fixture
def bundle(trained_pmm, tmp_path, monkeypatch):
    return use_tiny_bundle(monkeypatch, trained_pmm, tmp_path)


def test_the_bundle_holds_no_backbone_and_loads_as_the_model_it_was(bundle, trained_pmm, scenes, capsys):
    assert {name.partition(".")[0] for name in load_file(bundle / bundled.WEIGHTS)} == {"decoder", "training_images"}
    assert {path.suffix for path in bundle.iterdir()} == {".json", ".safetensors"}
    packed, source = Captioner.load(None), Captioner.load(trained_pmm)
    assert_close(packed.model.state_dict(), source.model.state_dict(), rtol=0, atol=0)
    paths = sorted(scenes.glob("*.png"))[:4]
    expected = source.caption([Image.open(path) for path in paths])
    captions = packed.caption([Image.open(path) for path in paths])
    assert [(c.text, c.score) for c in captions] == [(c.text, pytest.approx(c.score, abs=1e-5)) for c in expected]
    capsys.readouterr()
    assert main(["caption", str(paths[0])]) == 0
    assert expected[0].text in capsys.readouterr().out


def test_export_makes_it_a_whole_model_with_its_card(trained_pmm, scenes, tmp_path, monkeypatch):
    scores, out = tmp_path / "scores", tmp_path / "out"
    assert main(["evaluate", "--model", str(trained_pmm), "--dataset", str(scenes), "--output_dir", str(scores)]) == 0
    use_tiny_bundle(monkeypatch, trained_pmm, tmp_path, scores, "--note", "A note.")
    assert main(["export", "--output_dir", str(out)]) == 0
    assert_close(load_model(out)[0].state_dict(), load_model(trained_pmm)[0].state_dict(), rtol=0, atol=0)
    card = ModelCard.load(out / "README.md")
    assert card.data.datasets == ["UCM-Captions", "Sydney-Captions", "RSICD"] and len(card.data.eval_results) == 6
    assert all(words in card.text for words in ("research only", "overhead RGB scenes of fine resolution", "A note."))


def test_a_backbone_with_other_weights_is_refused(bundle, trained_pmm, tmp_path):
    file = tmp_path / "backbone/model.safetensors"
    weights = {name: tensor.clone() for name, tensor in load_file(file).items()}
    next(tensor for tensor in weights.values() if tensor.ndim == 4).view(-1)[0] += 1e-3
    save_file(weights, file)
    with pytest.raises(InputError, match="does not have the weights"):
        load_model(None)
    before = (bundle / bundled.RECORD).read_bytes()
    with pytest.raises(InputError, match="does not have the weights"):
        packing.pack(trained_pmm, backbone=str(file.parent), notes=["new"])
    assert (bundle / bundled.RECORD).read_bytes() == before


def test_a_backbone_that_cannot_be_had_says_what_to_do(bundle, tmp_path):
    (tmp_path / "backbone/model.safetensors").unlink()
    with pytest.raises(InputError, match="rscap export"):
        load_model(None)


def test_a_decoder_past_the_limit_is_refused(bundle, trained_pmm, tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="over the limit"):
        packing.pack(trained_pmm, backbone=str(tmp_path / "backbone"))
