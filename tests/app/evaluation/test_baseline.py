import numpy as np

from modeling_rscap.app.evaluation.baseline import consensus_captions
from tests.metrics.oracle import coco_cider


def test_the_choice_is_that_of_the_definition_written_out():
    chance = np.random.default_rng(0)
    training, queries = chance.normal(5, 1, (16, 3)), chance.normal(5, 1, (2, 3))
    corpus = [[chance.integers(5, size=chance.integers(3, 7)).tolist() for _ in range(2)] for _ in training]
    corpus = [[[f"w{token}" for token in caption] for caption in group] for group in corpus]
    expected = []
    for query in queries - training.mean(0):
        cosines = [query @ key / np.linalg.norm(query) / np.linalg.norm(key) for key in training - training.mean(0)]
        nearest = np.argsort(cosines)[-12:]

        def agreement(caption, cosines=cosines, nearest=nearest):
            return sum(np.exp(cosines[i] / 0.08) * coco_cider(caption, corpus[i], corpus) for i in nearest)

        expected.append(" ".join(max((caption for image in nearest for caption in corpus[image]), key=agreement)))
    assert consensus_captions(queries, training, [list(map(" ".join, group)) for group in corpus]) == expected


def test_several_near_images_outvote_the_nearest():
    training = np.array([[1, 0], [1, 0.1], [1, -0.1], [-3, 0]])
    captions = [["An odd one out."], ["A wide blue river."], ["A wide blue river."], ["Planes at an airport."]]
    assert consensus_captions(np.array([[1, 0], [-1, 0]]), training, captions) == [captions[1][0], captions[3][0]]
