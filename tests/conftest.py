import os
from pathlib import Path

import pytest
from hypothesis import settings

from modeling_rscap.app.cli import main
from modeling_rscap.data.synthetic import write_scenes

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["RSCAP_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds `UCM_captions`, `Sydney_captions` and `RSICD` as their authors distribute them."""
    if "RSCAP_DATA" not in os.environ:
        pytest.skip("set RSCAP_DATA to the folder that holds the three real datasets")
    return Path(os.environ["RSCAP_DATA"])


@pytest.fixture(scope="session")
def real_predictions():
    """The folder that holds `ucm.json`, `sydney.json` and `rsicd.json`: a captioner's output on each test split."""
    if "RSCAP_PREDICTIONS" not in os.environ:
        pytest.skip("set RSCAP_PREDICTIONS to the folder that holds predictions for the three real datasets")
    return Path(os.environ["RSCAP_PREDICTIONS"])


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """200 synthetic scenes: 160 to train on, and the 20 each that validation needs."""
    return write_scenes(tmp_path_factory.mktemp("scenes"), 200)


def train_tiny(method, scenes, folder):
    flags = ["--recipe", "demo", "--max_steps", "90", "--batch_size", "16", "--validation_steps", "30"]
    assert main(["train", method, "--dataset", str(scenes), "--output_dir", str(folder), *flags]) == 0
    return folder


@pytest.fixture(scope="session")
def trained_pmm(scenes, tmp_path_factory):
    return train_tiny("pmm", scenes, tmp_path_factory.mktemp("pmm"))


@pytest.fixture(scope="session")
def trained_sfrc(scenes, tmp_path_factory):
    return train_tiny("sfrc", scenes, tmp_path_factory.mktemp("sfrc"))
