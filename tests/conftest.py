import os
from pathlib import Path

import pytest
from hypothesis import settings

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
