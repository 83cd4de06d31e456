"""Two checks of `rscap caption` on imagery unlike the training tiles.

python benchmarks/imagery.py depths --model MODEL --dataset UCM_captions
python benchmarks/imagery.py memory --model MODEL          (writes a 3.2 GB file to the temporary folder)
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image
from rasterio.enums import ColorInterp
from rasterio.windows import Window

from modeling_rscap.app.cli import main as rscap
from modeling_rscap.data import DatasetOptions, load_corpus
from modeling_rscap.metrics import score

UTM = {"driver": "GTiff", "crs": "EPSG:32633", "transform": rasterio.Affine(0.3, 0, 400_000, 0, -0.3, 5_000_000)}
BGRN = (ColorInterp.blue, ColorInterp.green, ColorInterp.red, ColorInterp.undefined)
NODATA = -9999


def with_nodata_strip(rgb: np.ndarray) -> np.ndarray:
    signed = rgb.astype(np.int16) * 16 - 100
    signed[:, :, : rgb.shape[2] // 10] = NODATA
    return signed


# From 8-bit [3, height, width].
VARIANTS = {
    "8-bit": lambda rgb: rgb,
    "11-bit": lambda rgb: rgb.astype(np.uint16) * 8,
    "float reflectance": lambda rgb: rgb.astype(np.float32) * (0.4 / 255),
    "tagged BGRN": lambda rgb: np.stack([*rgb[::-1], 255 - rgb[0]]).astype(np.uint16) * 40,
    "signed, nodata strip": with_nodata_strip,
}


def write_tile(path: Path, bands: np.ndarray) -> None:
    shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    nodata = NODATA if bands.dtype == np.int16 else None
    with rasterio.open(path, "w", dtype=bands.dtype, nodata=nodata, **shape, **UTM) as raster:
        if len(bands) == len(BGRN):
            raster.colorinterp = BGRN
        raster.write(bands)


def depths(arguments: argparse.Namespace, folder: Path) -> None:
    """Score a split's tiles, each written again as a GeoTIFF of another type and captioned with no flags."""
    corpus = load_corpus(DatasetOptions(arguments.dataset))
    samples = corpus.split(arguments.split)
    references = [list(sample.captions) for sample in samples]
    paths = [folder / f"{index}.tif" for index in range(len(samples))]
    output, baseline = folder / "captions.jsonl", None
    print(f"{len(samples)} {arguments.split} tiles of {corpus.name}\nvariant,cider_d,change")
    for name, convert in VARIANTS.items():
        for path, sample in zip(paths, samples, strict=True):
            write_tile(path, convert(corpus.read_rgb(sample).transpose(2, 0, 1)))
        if rscap(["caption", *map(str, paths), "--model", arguments.model, "--output", str(output), "--overwrite"]):
            sys.exit(1)
        captions = [json.loads(line)["caption"] for line in output.read_text(encoding="utf-8").splitlines()]
        cider_d = score(captions, references)["cider_d"]
        baseline = baseline or cider_d
        print(f'"{name}",{cider_d:.3f},{cider_d / baseline - 1:+.1%}', flush=True)


def caption_in_a_process(*words: object) -> tuple[float, float]:
    """Peak resident megabytes (Linux) and CPU seconds."""
    command = [sys.executable, "-m", "modeling_rscap", "caption", *map(str, words)]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
    if status:
        sys.exit(1)
    return usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime


def memory(arguments: argparse.Namespace, folder: Path) -> None:
    """Caption a four-band 16-bit scene to GeoJSON and a map, and compare its peak memory with one small image's."""
    side, scene = arguments.side, folder / "scene.tif"
    strip = np.random.default_rng(0).integers(0, 2048, (4, 100, side), dtype=np.uint16)
    # A child's peak starts at its parent's, so GDAL's cache is kept small here.
    with (
        rasterio.Env(GDAL_CACHEMAX=2**25),
        rasterio.open(scene, "w", width=side, height=side, count=4, dtype="uint16", **UTM) as raster,
    ):
        raster.colorinterp = BGRN
        for top in range(0, side, 100):
            raster.write(strip[:, : side - top], window=Window(0, top, side, min(100, side - top)))
    Image.new("RGB", (256, 256), "green").save(folder / "small.png")
    model = ("--model", arguments.model)
    small, _ = caption_in_a_process(folder / "small.png", *model)
    start = time.perf_counter()
    outputs = ("--output", folder / "scene.geojson", "--map", folder / "scene.html")
    large, cpu = caption_in_a_process(scene, *model, "--tile_size", 256, *outputs)
    print(f"one small image: {small:.0f} MB")
    print(f"{side:,} x {side:,} scene: {large:.0f} MB, {large - small:.0f} MB more")
    print(f"{time.perf_counter() - start:.0f} s, {cpu:.0f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    checks = parser.add_subparsers(required=True)
    for check in (depths, memory):
        subparser = checks.add_parser(check.__name__, help=check.__doc__)
        subparser.set_defaults(check=check)
        subparser.add_argument("--model", required=True)
    checks.choices["depths"].add_argument("--dataset", required=True)
    checks.choices["depths"].add_argument("--split", default="test")
    checks.choices["memory"].add_argument("--side", type=int, default=20_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        arguments.check(arguments, Path(folder))


if __name__ == "__main__":
    main()
