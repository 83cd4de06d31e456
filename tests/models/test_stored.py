"""Model folders as each format version wrote them, less their copies of the code. Never regenerate one."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file

from modeling_rscap.app.captioner import Captioner

FOLDERS = sorted(Path(__file__).with_name("stored").iterdir())


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_it_opens_whole_and_gives_the_caption_that_it_gave(folder):
    captioner, expected = Captioner.load(folder), json.loads((folder / "expected.json").read_text())
    [caption] = captioner.caption([np.arange(768, dtype=np.uint8).reshape(16, 16, 3)])
    assert (caption.text, caption.score) == (expected["text"], pytest.approx(expected["score"], abs=1e-3))
    assert len(captioner.model.state_dict()) == len(load_file(folder / "model.safetensors"))
    assert captioner.model.was_trained_on(["ab" * 32]) == [True]
