import pytest

from modeling_rscap.app.captioner import Captioner
from tests.app.serving.running import serving


@pytest.fixture(scope="module")
def server(trained_pmm):
    with serving("--model", trained_pmm) as server:
        yield server


@pytest.fixture(scope="module")
def captioner(trained_pmm):
    return Captioner.load(trained_pmm)


@pytest.fixture(scope="module")
def tiles(scenes):
    return sorted(scenes.glob("*.png"))[:16]
