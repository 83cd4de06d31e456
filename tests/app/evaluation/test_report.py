import io
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from modeling_rscap.app.cli import main
from modeling_rscap.app.evaluation.curves import read_curves
from modeling_rscap.app.evaluation.report import Example, choose_examples, render_report

MARKUP = """"'></div><script>document.title='run'</script><img src=x>{{7*7}}&amp;"""


@given(st.lists(st.floats(0, 10), min_size=1, max_size=30))
def test_examples_are_the_extremes_and_none_repeats(values):
    scores = np.array(values)
    groups = choose_examples(scores)
    shown = [image for images in groups.values() for image in images]
    assert len(shown) == len(set(shown)) == min(len(scores), 18)
    assert scores[groups["Best"]].tolist() == sorted(values, reverse=True)[: len(groups["Best"])]
    assert scores[groups.get("Worst", [])].tolist() == sorted(values)[: len(groups.get("Worst", []))]


def test_curves(tmp_path):
    rows = [{"step": 10, "loss": 4.0}, {"step": 20, "loss": float("nan")}, {"step": 30, "loss": 2.0}]
    history = tmp_path / "history.json"
    assert read_curves(history) == []
    history.write_text(json.dumps({"cross_entropy": [*rows, {"step": 30, "eval_cider_d": 1.5}]}))
    assert {curve.title: curve.points(100, 50) for curve in read_curves(history)} == {
        "cross entropy: training loss": [(0, 0), (100, 50)],
        "cross entropy: validation CIDEr-D": [(50, 25)],
    }
    history.write_text("[1")
    assert read_curves(history) == []


def test_in_a_browser_text_stays_text_and_attention_lies_where_it_should(tmp_path, capsys):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    table = tmp_path / "captions.json"
    table.write_text(json.dumps([{"image": f"{name}.png", "caption": name, "split": "test"} for name in "ab"]))
    assert main(["score", str(table), "--dataset", str(table), "--json"]) == 0
    results = json.loads(capsys.readouterr().out) | {"name": MARKUP}
    results["protocol"] |= {"dataset": MARKUP, "images_seen_in_training": 0, "images_left_out": 0}
    caption = f"north-east {MARKUP}"
    attention = np.tile([[0, 1.0], [0, 0]], (len(caption.split()), 1, 1))
    example = Example(MARKUP, np.full((30, 50, 3), 255, np.uint8), caption, 1.0, [MARKUP], MARKUP, attention)
    (tmp_path / "report.html").write_text(render_report(results, [], {"Best": [example]}), encoding="utf-8")

    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 380, "height": 800})
        problems = []
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: request.url.endswith("report.html") or problems.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.title() == f"{MARKUP} on {MARKUP}"
        assert page.locator(".caption").inner_text() == caption
        assert page.locator("li, .name").all_inner_texts() == [MARKUP, MARKUP]
        assert page.locator(".attention figcaption").all_inner_texts() == caption.split()
        assert page.locator("script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 380
        tile = Image.open(io.BytesIO(page.locator(".attention img").first.screenshot()))
        assert (np.asarray(tile.convert("L").resize((2, 2), Image.Resampling.BOX)) > 150).tolist() == [[0, 1], [0, 0]]
        assert problems == []
