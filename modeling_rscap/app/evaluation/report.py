"""`report.html`: one file with no script, which asks the network for nothing."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from .curves import Curve
from .summary import diagnostic_table, protocol_table, score_table

EXAMPLES_PER_GROUP = 6
PICTURE_PIXELS = 320
_SHADE = 215  # the opacity, out of 255, of a region with no attention


@dataclass(frozen=True)
class Example:
    name: str
    pixels: np.ndarray
    caption: str
    cider_d: float
    references: Sequence[str]
    baseline: str | None
    attention: np.ndarray | None  # [words, rows, columns]

    @property
    def picture(self) -> str:
        # Stretched to a square, as the model sees it, so that the attention grid lies over it.
        return _data_address(Image.fromarray(self.pixels).resize((PICTURE_PIXELS, PICTURE_PIXELS)), "jpeg")

    @property
    def shades(self) -> list[tuple[str, str]]:
        """Each word with a dark overlay, clear where that word's attention peaks."""
        shades = []
        for word, grid in zip(self.caption.split(), () if self.attention is None else self.attention, strict=False):
            opacity = (_SHADE * (1 - grid / grid.max())).astype(np.uint8)
            shades.append((word, _data_address(Image.fromarray(np.dstack([np.zeros_like(opacity), opacity])), "png")))
        return shades


def choose_examples(scores: np.ndarray) -> dict[str, list[int]]:
    """Images by their place in `scores`. None is in two groups, and the random ones are the same on every run."""
    count = min(EXAMPLES_PER_GROUP, -(-len(scores) // 3))
    ranked = np.argsort(-scores, kind="stable").tolist()
    best, worst = ranked[:count], ranked[count:][::-1][:count]
    shuffled = np.random.default_rng(0).permutation(len(scores)).tolist()
    groups = {
        "Best": best,
        "Worst": worst,
        "Random": [image for image in shuffled if image not in best + worst][:count],
    }
    return {title: images for title, images in groups.items() if images}


def render_report(results: dict[str, Any], curves: Sequence[Curve], examples: dict[str, list[Example]]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("report.html").render(
        results=results,
        scores=score_table(results),
        diagnostics=diagnostic_table(results),
        protocol=protocol_table(results)[1:],
        curves=curves,
        examples=examples,
    )


def _data_address(image: Image.Image, kind: str) -> str:
    file = io.BytesIO()
    image.save(file, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
