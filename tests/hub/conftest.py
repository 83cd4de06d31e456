import json

import pytest

from modeling_rscap.app.cli import main
from tests.hub.stand_in import stand_in_hub


@pytest.fixture
def hub():
    with stand_in_hub() as hub:
        yield hub


@pytest.fixture(scope="session")
def evaluation(trained_pmm, scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluation")
    assert main(["evaluate", "--model", str(trained_pmm), "--dataset", str(scenes), "--output_dir", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def unseen(evaluation, scenes):
    """Test images, with the captions that the evaluation gave them."""
    rows = json.loads((evaluation / "predictions.json").read_bytes())
    return {scenes / row["image"]: row["caption"] for row in rows}


@pytest.fixture
def rscap():
    return lambda *words: main([str(word) for word in words])
