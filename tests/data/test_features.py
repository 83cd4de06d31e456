import shutil
from types import SimpleNamespace

import pytest
from PIL import Image
from torch.testing import assert_close

from modeling_rscap.data import DatasetOptions, load_corpus
from modeling_rscap.data.features import cached_features, pixel_batch
from modeling_rscap.data.synthetic import write_scenes
from modeling_rscap.errors import InputError
from modeling_rscap.loading import load_model


@pytest.fixture
def setup(trained_pmm, tmp_path):
    model, processor = load_model(trained_pmm)
    corpus = load_corpus(DatasetOptions(write_scenes(tmp_path / "scenes", 10)))
    samples = corpus.split("train")

    def cache(**options):
        digests = [corpus.describe(sample).digest for sample in samples]
        table = cached_features(model, processor, corpus, samples, digests, tmp_path / "cache", **options)
        assert_close(table.stack(range(len(samples))), model.encode(pixel_batch(processor, corpus, samples)).detach())
        return table

    return SimpleNamespace(model=model, processor=processor, samples=samples, cache=cache)


def test_features_are_worked_out_once(setup):
    files = [path.stat().st_ino for path in setup.cache().paths]
    assert [path.stat().st_ino for path in setup.cache().paths] == files


@pytest.mark.parametrize(
    "change",
    [
        lambda setup: Image.new("RGB", (64, 64), "red").save(setup.samples[3].source()),
        lambda setup: next(setup.model.backbone.parameters()).data.mul_(2),
        lambda setup: setattr(setup.model.config, "grid_size", 2),
        lambda setup: setattr(setup.processor.image_processor, "image_mean", (0, 0, 0)),
        lambda setup: setup.cache().paths[2].write_bytes(b"cut short"),
    ],
    ids=["image", "weights", "grid", "preprocessing", "damage"],
)
def test_no_change_is_hidden(setup, change):
    setup.cache()
    change(setup)
    assert len(setup.cache()) == 8


def test_the_cap_evicts_the_oldest_and_refuses_a_job_past_it(setup, tmp_path):
    old = setup.cache().paths
    size = sum(path.stat().st_size for path in old)
    next(setup.model.backbone.parameters()).data.mul_(2)
    setup.cache(cache_gb=1.5 * size / 1e9)
    assert sum(path.exists() for path in old) == 4
    with pytest.raises(InputError, match="raise --cache_gb"):
        setup.cache(cache_gb=0.5 * size / 1e9)


def test_too_little_free_space_is_refused_first(setup, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(InputError, match="free some space"):
        setup.cache()
