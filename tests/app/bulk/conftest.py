from types import SimpleNamespace

import pytest

from modeling_rscap.app.captioner import Captioner
from modeling_rscap.app.cli import main


class Namer:
    """Stands in for a model. It names a tile by its first pixel, so a row that strays from its tile shows."""

    def __init__(self):
        self.trained = SimpleNamespace(bands=None, value_range=None, ground_size=None, tile_pixels=None)
        self.processor = SimpleNamespace(image_processor=self.trained)
        self.model = SimpleNamespace(config=None)
        self.names = {}
        self.seen = 0
        self.before_batch = lambda: None

    def caption(self, images, **generation):
        self.before_batch()
        self.seen += len(images)
        levels = [int(image[0, 0, 0]) for image in images]
        return [SimpleNamespace(text=self.names.get(level, f"level {level}"), score=-0.25) for level in levels]


@pytest.fixture
def namer(monkeypatch, tmp_path):
    namer = Namer()
    monkeypatch.setattr(Captioner, "load", lambda *_: namer)
    monkeypatch.chdir(tmp_path)
    return namer


@pytest.fixture
def caption(namer):
    return lambda *words: main(["caption", "--model", "namer", *map(str, words)])
