import numpy as np

from modeling_rscap.data import check_corpus
from modeling_rscap.data.synthetic import write_scenes
from tests.data.helpers import counts, identity, load


def test_scenes_are_repeatable_distinct_and_sound(tmp_path):
    first, again, other = (
        load(write_scenes(tmp_path / name / "scenes", 30, size=32, seed=seed))
        for name, seed in (("first", 0), ("again", 0), ("other", 1))
    )
    assert identity(first) == identity(again)
    assert counts(first) == {"train": 24, "validation": 3, "test": 3}
    reports = [check_corpus(first), check_corpus(other)]
    assert not any(report.problems for report in reports)
    assert len({facts.digest for report in reports for facts in report.facts.values()}) == 60
    assert all(len(set(sample.captions)) == 3 for sample in first.split("train"))


def test_the_pixels_tell_which_captions_are_right(tmp_path):
    corpus = load(write_scenes(tmp_path, 210))

    def colours(samples):
        pixels = (corpus.read_rgb(sample).reshape(-1, 3) for sample in samples)
        return np.array([np.histogramdd(rgb, 4, [(0, 256)] * 3)[0].ravel() for rgb in pixels])

    seen, unseen = corpus.split("train"), corpus.split("validation") + corpus.split("test")
    nearest = np.abs(colours(unseen)[:, None] - colours(seen)).sum(axis=2).argmin(axis=1)
    assert np.mean([seen[n].captions == sample.captions for n, sample in zip(nearest, unseen, strict=True)]) > 0.9
