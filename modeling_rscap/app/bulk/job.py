"""Plans the tiles of many files, has them captioned, and hands back the results in order."""

import logging
import sys
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ...errors import InputError
from ...imagery.tiling import Tiling
from .journal import Journal
from .team import Team, Work
from .tiles import Outcome, Reading, Tile

logger = logging.getLogger(__name__)


def stamp(*files: Path) -> str:
    return " ".join(f"{status.st_size}:{status.st_mtime_ns}" for status in map(Path.stat, files))


@dataclass
class Job:
    paths: list[Path]
    reading: Reading
    tiling: Tiling
    batch_size: int
    needs_place: bool = False
    counts: Counter[str] = field(default_factory=Counter)
    failed: set[Path] = field(default_factory=set)

    def captions(self, team: Team, work: Work, journal: Journal | None) -> Generator[list[tuple[Tile, Outcome]]]:
        """The captioned tiles, a round of batches at a time. A batch is the same for any number of processes."""
        with tqdm(total=len(self.paths), unit="tile", delay=1, mininterval=0.2 if sys.stderr.isatty() else 10) as bar:
            tiles = self._plan(bar)
            while planned := list(islice(tiles, self.batch_size * team.size)):
                done = {tile: saved for tile in planned if journal and (saved := journal.find(tile))}
                self.counts["kept"] += sum(outcome.caption is not None for outcome in done.values())
                batches = [
                    [tile for tile in planned[start : start + self.batch_size] if tile not in done]
                    for start in range(0, len(planned), self.batch_size)
                ]
                for batch, outcomes in zip(batches, team.share(batches, work), strict=True):
                    done.update(zip(batch, outcomes, strict=True))
                if journal:
                    journal.save((tile, done[tile]) for batch in batches for tile in batch)
                captioned = [(tile, done[tile]) for tile in planned if self._record(tile, done[tile])]
                bar.update(len(planned))
                with tqdm.external_write_mode() if sys.stdout.isatty() else nullcontext():
                    yield captioned

    def _plan(self, bar: tqdm[Any]) -> Iterator[Tile]:
        for path in self.paths:
            try:
                with self.reading.open(path) as scene:
                    if self.needs_place and scene.place is None:
                        raise InputError(
                            f"{path}: has no coordinate system and grid, so no footprint for GeoJSON. "
                            "Georeference it (gdalwarp, if it has control points), or use --format csv or --map."
                        )
                    grid, whole, version = self.tiling.grid(scene), scene.whole, stamp(*scene.files or [path])
            except (InputError, OSError) as error:
                self._fail(path, str(error))
                bar.update()
                continue
            # Until it was opened, the file counted as one tile.
            bar.total = (bar.total or 0) + len(grid) - 1
            for window in grid:
                if path in self.failed:
                    bar.update()
                else:
                    yield Tile(path, window, window == whole, version)

    def _record(self, tile: Tile, outcome: Outcome) -> bool:
        """Count the outcome, and say whether it is a row."""
        if tile.path in self.failed:
            return False
        if outcome.error:
            rest = "" if tile.is_whole else f" Its tiles from x={tile.window.x}, y={tile.window.y} on are left out."
            self._fail(tile.path, outcome.error + rest)
            return False
        self.counts["empty" if outcome.caption is None else "captioned"] += 1
        return outcome.caption is not None

    def _fail(self, path: Path, message: str) -> None:
        self.failed.add(path)
        with tqdm.external_write_mode():
            logger.error("rscap: error: %s", message)

    def summary(self) -> str:
        parts = [f"Wrote {self.counts['captioned']:,} caption(s)"]
        if self.counts["kept"]:
            parts.append(f"{self.counts['kept']:,} came from the interrupted run")
        if self.counts["empty"]:
            parts.append(f"skipped {self.counts['empty']:,} empty tile(s)")
        if self.failed:
            parts.append(f"{len(self.failed):,} of {len(self.paths):,} file(s) failed")
        return "; ".join(parts) + "."
