"""BLEU-1 to 4, ROUGE-L and CIDEr-D from raw text: rscap against pycocoevalcap, and rscap at ten times the size.

python benchmarks/metrics.py PREDICTIONS --dataset RSICD
"""

import argparse
import re
import statistics
import time
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from modeling_rscap.app.evaluation.predictions import predictions_for
from modeling_rscap.data import DatasetOptions, add_dataset_arguments, load_corpus
from modeling_rscap.metrics import score


def ours(candidates: list[str], references: list[list[str]]) -> list[float]:
    return list(score(candidates, references).values())


def theirs(candidates: list[str], references: list[list[str]]) -> list[float]:
    """The steps of pycocoevalcap's `COCOEvalCap.evaluate`, less METEOR and SPICE."""
    truth, output = (
        PTBTokenizer().tokenize({image: [{"caption": text} for text in texts] for image, texts in enumerate(groups)})
        for groups in (references, [[text] for text in candidates])
    )
    bleus = Bleu(4).compute_score(truth, output, verbose=0)[0]
    return [*bleus, Rouge().compute_score(truth, output)[0], Cider().compute_score(truth, output)[0]]


def tenfold(candidates: list[str], references: list[list[str]]) -> tuple[list[str], list[list[str]]]:
    """Each copy has words of its own, so that the vocabulary grows tenfold too and no work can be shared."""

    def renamed(texts: list[str], letter: str) -> list[str]:
        return [re.sub(r"[A-Za-z]{3,}", rf"\g<0>{letter}", text) for text in texts]

    letters = "abcdefghij"
    return (
        [text for letter in letters for text in renamed(candidates, letter)],
        [renamed(texts, letter) for letter in letters for texts in references],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("predictions", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    add_dataset_arguments(parser)
    arguments = parser.parse_args()
    options = DatasetOptions.from_arguments(arguments)
    corpus = load_corpus(options)
    samples = corpus.split("test")
    job = predictions_for(arguments.predictions, options, corpus, samples), [list(s.captions) for s in samples]

    runs = {"rscap": (ours, job), "pycocoevalcap": (theirs, job), "rscap, ten times the size": (ours, tenfold(*job))}
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    scores = {}
    # Taking turns, so that other work on the machine slows all of them alike.
    for _ in range(arguments.rounds):
        for name, (scorer, inputs) in runs.items():
            start = time.perf_counter()
            scores[name] = scorer(*inputs)
            seconds[name].append(time.perf_counter() - start)

    print(f"{len(samples):,} images; seconds: median (least to most) of {arguments.rounds}")
    for name, times in seconds.items():
        print(f"{name:26} {statistics.median(times):.3f} ({min(times):.3f} to {max(times):.3f})")
    fast, slow, large = map(statistics.median, seconds.values())
    first = seconds["rscap"][0]
    print(f"{slow / fast:.1f}x faster; {slow / first:.1f}x on the first call, which compiles the tokeniser's rules")
    print(f"ten times the size takes {large / fast:.1f}x as long")
    gap = max(abs(mine - other) for mine, other in zip(scores["rscap"], scores["pycocoevalcap"], strict=True))
    print(f"largest difference between the scores: {gap:.1e}")


if __name__ == "__main__":
    main()
