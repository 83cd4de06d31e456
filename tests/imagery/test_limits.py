import io
import struct
import subprocess
import sys
import zlib

import pytest
from PIL import Image

from tests.imagery.rasters import noise, vrt_text

READ_UNDER_A_CAP = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from modeling_rscap.errors import InputError
from modeling_rscap.imagery import open_scene, read_rgb
from modeling_rscap.imagery.tiling import Tiling, read_tile

def by_tiles(path):
    with open_scene(path) as scene:
        for window in Tiling().grid(scene):
            read_tile(scene, window)

for path in pathlib.Path(sys.argv[1]).iterdir():
    for read in (read_rgb, by_tiles):
        try:
            read(path)
        except InputError as error:
            print(read.__name__, error)
"""


def encoded(kind):
    Image.fromarray(noise()).save(file := io.BytesIO(), kind)
    return bytearray(file.getvalue())


def png_claiming(side):
    data = encoded("PNG")
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return data


def jpeg_claiming(side):
    data = encoded("JPEG")
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    return data


def tiff_claiming(side):
    """One tile of the whole size."""
    tags = {256: side, 257: side, 258: 16, 259: 8, 262: 1, 322: side, 323: side, 324: 8, 325: 10}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_headers_that_claim_huge_images_are_refused_under_a_memory_cap(tmp_path):
    files = {
        "huge.png": (png_claiming(500_000), "over the limit of 4,000,000,000"),
        "huge.jpg": (jpeg_claiming(65_000), "over the limit of 4,000,000,000"),
        "huge.vrt": (vrt_text("a", width=2**31 - 1, height=2**31 - 1).encode(), "over the limit of 4,000,000,000"),
        "one_block.tif": (tiff_claiming(25_600), "blocks over the limit"),
        "large.png": (png_claiming(40_000), "cannot be read"),
        "large.jpg": (jpeg_claiming(40_000), "cannot be read"),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content)
    lines = subprocess.check_output([sys.executable, "-c", READ_UNDER_A_CAP, tmp_path], text=True).splitlines()
    for name, (_, cause) in files.items():
        whole, tiled = (line for line in lines if f"{tmp_path / name}: " in line)
        assert "over the limit" in whole
        assert cause in tiled
