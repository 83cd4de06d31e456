"""The papers and public datasets that a card cites."""

import re
from typing import NamedTuple

PAPERS = {
    "sfrc": "Self-Learning for Few-Shot Remote Sensing Image Captioning. Remote Sensing 14(18), 4606, 2022.",
    "pmm": "Boosting Memory with a Persistent Memory Mechanism for Remote Sensing Image Captioning.",
}


class PublicDataset(NamedTuple):
    title: str
    pattern: str  # found in the names that its folders and Hub copies go by
    credit: str


_QU = "Qu, Li, Tao and Lu. Deep semantic understanding of high resolution remote sensing image. CITS 2016."
PUBLIC_DATASETS = (
    PublicDataset("UCM-Captions", "ucm.?captions?", f"{_QU} Its images are UC Merced's (Yang and Newsam, 2010)."),
    PublicDataset("Sydney-Captions", "sydney.?captions?", _QU),
    PublicDataset(
        "RSICD",
        "rsicd",
        "Lu, Wang, Zheng and Li. Exploring models and data for remote sensing image caption generation. "
        "IEEE Transactions on Geoscience and Remote Sensing 56(4), 2018.",
    ),
)


def public_dataset(name: str) -> PublicDataset | None:
    return next((known for known in PUBLIC_DATASETS if re.search(known.pattern, name, re.IGNORECASE)), None)


def title_of(name: str) -> str:
    """A part, a mixture or a Hub copy of a public dataset keeps its own name."""
    known = public_dataset(name)
    return known.title if known and re.fullmatch(known.pattern, name, re.IGNORECASE) else name
