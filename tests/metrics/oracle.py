"""pycocoevalcap as the oracle, and the captions that it is asked about."""

import json
import random
import shutil

import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.cider.cider_scorer import CiderScorer
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="pycocoevalcap needs Java")

ANNOTATIONS = {
    "ucm": "UCM_captions/dataset.json",
    "sydney": "Sydney_captions/dataset.json",
    "rsicd": "RSICD/dataset_rsicd.json",
}
WORDS = ["a", "a", "the", "river", "road", "green", "trees", "near", "two", "planes", "is", "with"]
TYPED = [
    *("River", "ROAD", "river,", "road.", "trees;", "near:", "planes!", "what?!", "road.The", "road,a", "river.,"),
    *("(two)", "[a]", "{b}", '"green"', "'green'", "“green”", "\u2018green\u2019", "«green»", "`a`", "<unk>", "</s>"),
    *("it's", "isn't", "can't", "cannot", "Won't", "they're", "planes'", "bird\u2019s", "o'clock", "color`s", "'90s"),
    *("T-junction", "well-kept,", "north--south", "a - b", "a\u2013b", "a—b", "two_tone", "and/or", "km/h", "anti-"),
    *("2", "3rd", "1,000", "1.5", "1.5km", "10-20", "1/2", "1 1/2", "½", "-5", "50%", "$5", "£5", "10°", "m²", "3x4"),
    *("etc.", "e.g.", "U.S.", "St.", "No. 5", "no.", "A.", "approx.", "...", "…", "&", "&amp;", "R&D", "#1", "*", "+"),
    *(
        "café",
        "naïve",
        "São",
        "cafe\u0301",
        "河流。",
        "река",
        "😀",
        ":)",
        "a.png",
        "www.example.com",
        "\n",
        "\t",
        "\xa0",
    ),
]


def java_tokens(texts, apart=True):
    """Java reads all captions as one text, so the start of one can change the end of the last, unless kept `apart`."""
    captions = {place: [{"caption": text}, *[{"caption": "zz"}] * apart] for place, text in enumerate(texts)}
    tokenized = PTBTokenizer().tokenize(captions)
    return [tokenized[place][0] for place in range(len(texts))]


def coco_inputs(cases, apart=True):
    """For each (candidates, references), the pair that pycocoevalcap's scorers take. Java starts once."""
    texts = [text for candidates, references in cases for group in (*references, candidates) for text in group]
    lines = iter(java_tokens(texts, apart))
    return [
        (
            {image: [next(lines) for _ in group] for image, group in enumerate(references)},
            {image: [next(lines)] for image in range(len(candidates))},
        )
        for candidates, references in cases
    ]


def coco_scores(references, candidates):
    """Each metric's (corpus score, per-image scores)."""
    bleus = zip(*Bleu(4).compute_score(references, candidates, verbose=0), strict=True)
    return {
        **{f"bleu_{order}": scores for order, scores in enumerate(bleus, 1)},
        "rouge_l": Rouge().compute_score(references, candidates),
        "cider_d": Cider().compute_score(references, candidates),
    }


def _text(tokens):
    return " ".join(map(str, tokens))


def coco_cider(candidate, references, corpus):
    """pycocoevalcap takes the corpus size from its list of references, so the others are scored too and ignored."""
    fitted, scorer = CiderScorer(), CiderScorer()
    for group in corpus:
        fitted += ("", list(map(_text, group)))
        scorer += (_text(candidate), list(map(_text, references)))
    fitted.compute_doc_freq()
    scorer.document_frequency = fitted.document_frequency
    return scorer.compute_cider()[0]


def generated_case(seed, images):
    """Candidates and references that overlap in part, with empty ones and unequal numbers of references."""
    chance = random.Random(seed)

    def varied(words):
        kept = [chance.choice(TYPED + WORDS * 8) if chance.random() < 0.2 else word for word in words]
        return " ".join(kept[: chance.choice([0, 1, 3, *[len(kept)] * 7])]) + chance.choice(["", ".", " .", "\n"])

    themes = [chance.choices(TYPED + WORDS * 20, k=chance.randint(1, 16)) for _ in range(images)]
    return [varied(words) for words in themes], [
        [varied(words) for _ in range(chance.randint(1, 6))] for words in themes
    ]


def real_references(folder, name):
    images = json.loads((folder / ANNOTATIONS[name]).read_bytes())["images"]
    return {image["filename"]: [sentence["raw"] for sentence in image["sentences"]] for image in images}


def real_case(data, predictions, name):
    references = real_references(data, name)
    rows = json.loads((predictions / f"{name}.json").read_bytes())
    return [row["caption"] for row in rows], [references[row["image"]] for row in rows]
