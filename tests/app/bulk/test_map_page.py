import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from modeling_rscap.app import caption_command
from tests.imagery.rasters import UTM, squares, write_raster


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, caption):
    page = browser.new_page()
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: request.url.endswith("map.html") or problems.append(request.url))

    def show(*words):
        assert caption(*words, "--map", "map.html") == 0
        page.goto(Path("map.html").absolute().as_uri())
        return page

    yield show
    page.close()
    assert problems == []


def test_hover_shows_the_caption_and_the_filter_dims_the_rest(show, namer):
    write_raster("a.tif", squares([[200, 210], [220, 0]], 64), **UTM)
    namer.names = {200: "two trees", 210: "a street", 220: "a Tree by a river"}
    page = show("a.tif", "--tile_size", 64)
    box = page.locator("main svg").bounding_box()
    centres = [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for y in (0.25, 0.75) for x in (0.25, 0.75)]
    for centre, text in zip(centres, namer.names.values(), strict=False):
        page.mouse.move(*centre)
        assert page.inner_text("#tip").startswith(f"{text}\nscore -0.25 · lat 45.14")
    page.mouse.move(*centres[3])
    assert page.is_hidden("#tip")

    page.fill("#filter", "tree")
    assert page.inner_text("#count") == "2 of 3 tiles"
    picture = Image.open(io.BytesIO(page.screenshot())).convert("L")
    np.testing.assert_allclose([picture.getpixel(centre) for centre in centres], [200, 210 * 0.3, 220, 0], atol=3)
    page.fill("#filter", "river tree")
    assert page.inner_text("#count") == "1 of 3 tiles"


def test_html_in_a_name_or_caption_stays_text(show, namer):
    name, text = "<img src=x onerror=document.title=1>.tif", "</script><!--<b>bold</b> SCENES_JSON"
    write_raster(name, squares([[50]]))
    write_raster("b.tif", squares([[60]]))
    namer.names = {50: text}
    page = show(".")
    page.locator("main svg").first.hover()
    assert page.locator("figcaption").all_inner_texts() == [name, "b.tif"]
    assert page.inner_text("#tip span") == text
    assert page.locator("img, b").count() == 0
    page.fill("#filter", "level")
    assert page.locator("figcaption:visible").all_inner_texts() == ["b.tif"]


def test_too_many_files_for_a_page_are_refused_before_any_work(caption, namer, monkeypatch, capsys):
    monkeypatch.setattr(caption_command, "MAX_MAP_IMAGES", 1)
    assert caption(*(write_raster(name, squares([[1]])) for name in ("a.tif", "b.tif")), "--map", "map.html") == 1
    assert "gdalbuildvrt" in capsys.readouterr().err and namer.seen == 0
