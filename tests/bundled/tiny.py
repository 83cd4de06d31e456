"""A bundle made from a tiny model, with a folder in the place of the Hub's backbone."""

from modeling_rscap import bundled
from modeling_rscap.bundled.__main__ import main as pack
from modeling_rscap.loading import load_model


def use_tiny_bundle(monkeypatch, model, folder, *words):
    monkeypatch.setattr(bundled, "FOLDER", folder / "bundle")
    load_model(model)[0].backbone.save_pretrained(folder / "backbone")
    pack([str(model), *map(str, words), "--backbone", str(folder / "backbone")])
    return folder / "bundle"
