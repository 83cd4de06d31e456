import io
import shutil

import numpy as np
import pytest
from PIL import Image

from modeling_rscap.app.captioner import Captioner
from modeling_rscap.imagery import read_rgb
from tests.app.serving.running import serving

DROP = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.querySelector(".drop").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
OPACITY = "c => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data].filter((_, i) => i % 4 == 3)"


@pytest.fixture
def visit():
    """Opens a server's page. The test fails if the page asks any other host for anything."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    problems = []
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: problems.append(error))

        def block(route):
            problems.append(route.request.url)
            route.abort()

        def visit(server):
            page.route(lambda url: not url.startswith(server.url), block)
            page.goto(server.url)
            return page

        yield visit
    assert problems == []


def test_an_upload_shows_its_caption_alternatives_and_attention(visit, server, captioner, tiles, tmp_path):
    page, pixels = visit(server), read_rgb(tiles[0])
    Image.fromarray(pixels).save(tmp_path / "tile.tif")
    page.locator("#alternatives input").first.fill("2")
    page.set_input_files("input[type=file]", tmp_path / "tile.tif")
    (expected,) = captioner.caption([pixels], output_attentions=True)
    assert page.inner_text(".caption").strip() == expected.text
    wide = [caption.text for caption in captioner.caption([pixels], num_beams=3, num_return_sequences=3)]
    shown = [text.strip() for text in page.locator(".alternative").all_inner_texts()]
    assert shown == [text for text in wide if text != expected.text][:2]

    def brightness():
        return np.mean(Image.open(io.BytesIO(page.locator(".picture").screenshot())).convert("RGB"))

    assert brightness() == pytest.approx(pixels.mean(), abs=3)
    for index in (0, -1):
        page.locator(".caption .word").nth(index).hover()
        weights = expected.attention[index].ravel()
        np.testing.assert_allclose(
            page.locator("canvas").evaluate(OPACITY), 215 * (1 - weights / weights.max()), atol=1
        )
    assert brightness() < pixels.mean() - 3

    name = "<img src=x onerror=document.title=1>.png"
    page.evaluate(DROP, [name, list(b"no image")])
    assert "not a JPEG" in page.inner_text("article .error")
    assert page.locator(".name").all_inner_texts() == [name, "tile.tif"]


def test_a_dropped_image_is_captioned_by_a_model_without_attention(visit, trained_sfrc, tiles):
    with serving("--model", trained_sfrc) as server:
        page = visit(server)
        page.wait_for_selector(".drop")
        page.evaluate(DROP, ["tile.png", list(tiles[1].read_bytes())])
        assert page.inner_text(".caption") == Captioner.load(trained_sfrc).caption([read_rgb(tiles[1])])[0].text
        assert "no attention" in page.inner_text(".hint")
