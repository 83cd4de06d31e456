"""One HTML file that shows each scene with its captions. It loads nothing from anywhere."""

import base64
import io
import json
import logging
from collections import defaultdict
from importlib.resources import files
from pathlib import Path
from typing import Any

from PIL import Image

from ...errors import InputError
from .tiles import Outcome, Reading, Tile
from .writers import printable

logger = logging.getLogger(__name__)

MAX_MAP_IMAGES = 2000
THUMBNAIL_SIDE = 256
LARGEST_PREVIEW_SIDE = 3072
# Shared among the scenes of a page, so that a browser can hold them all.
PREVIEW_PIXELS = 64_000_000


class MapPage:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.tiles: dict[Path, list[list[Any]]] = defaultdict(list)

    def add(self, tile: Tile, outcome: Outcome) -> None:
        self.tiles[tile.path].append([*tile.window, outcome.caption, outcome.score, outcome.centre])

    def save(self, path: Path) -> None:
        scenes = []
        for image in self.tiles:
            try:
                scenes.append(self._scene(image))
            except InputError as error:
                logger.warning("Left off the map: %s", error)
        # With no "<" left, no name or caption can end the script element that holds them.
        data = json.dumps(scenes, separators=(",", ":")).replace("<", "\\u003c")
        page = files(__package__).joinpath("map.html").read_text(encoding="utf-8")
        path.write_text(page.replace("SCENES_JSON", data), encoding="utf-8")

    def _scene(self, path: Path) -> dict[str, Any]:
        tiles = self.tiles[path]
        with self.reading.open(path) as scene:
            is_whole = tuple(tiles[0][:4]) == scene.whole
            side = min(LARGEST_PREVIEW_SIDE, int((PREVIEW_PIXELS / len(self.tiles)) ** 0.5))
            if is_whole and len(self.tiles) > 1:
                side = THUMBNAIL_SIDE
            preview = io.BytesIO()
            Image.fromarray(scene.to_rgb(scene.read(scene.whole, side, smooth=False))).save(preview, "JPEG", quality=80)
            return {
                "name": printable(str(path)),
                "width": scene.width,
                "height": scene.height,
                "small": is_whole and len(self.tiles) > 1,
                "preview": "data:image/jpeg;base64," + base64.b64encode(preview.getvalue()).decode(),
                "tiles": tiles,
            }
