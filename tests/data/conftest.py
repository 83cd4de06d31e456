import pytest


@pytest.fixture
def datasets(monkeypatch, tmp_path_factory):
    """The `datasets` library with a private cache, and without the request by which it counts downloads."""
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path_factory.mktemp("datasets"))
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    return datasets
