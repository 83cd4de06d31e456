import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from modeling_rscap.errors import InputError
from modeling_rscap.metrics import CiderD, DocumentFrequencies
from tests.metrics.oracle import coco_cider

captions = st.lists(st.integers(0, 4), max_size=9)
corpora = st.lists(st.lists(captions, min_size=1, max_size=3), min_size=2, max_size=5)


@given(corpora, st.lists(st.tuples(st.lists(st.integers(0, 6), max_size=9), st.integers(0, 4)), max_size=6))
def test_token_ids_in_any_order_of_images(corpus, rows):
    candidates, images = [row[0] for row in rows], [row[1] % len(corpus) for row in rows]
    expected = [coco_cider(tokens, corpus[image], corpus) for tokens, image in zip(candidates, images, strict=True)]
    assert CiderD(corpus).score(candidates, images) == pytest.approx(expected)


@given(corpora, st.lists(st.lists(st.integers(2, 7), max_size=9), min_size=2, max_size=4))
def test_supplied_frequencies_serve_unseen_words_and_stay_as_they_were(corpus, captions):
    candidate, *references = captions
    assume(candidate)
    frequencies = DocumentFrequencies(corpus)
    for group in (references, [candidate], references):
        scored = CiderD([group], frequencies).score([candidate], [0])
        assert scored == pytest.approx([coco_cider(candidate, group, corpus)])


def test_an_end_token_makes_a_cut_caption_lose():
    cider = CiderD([[("road", "with", "a", "car", None)], [("a", "river", None)]])
    whole, cut = cider.score([("road", "with", "a", "car", None), ("road", "with", "a", None)], np.array([0, 0]))
    assert whole == pytest.approx(10)
    assert cut < 6


@pytest.mark.parametrize("images", [[2], [-1], [0, 1]])
def test_a_wrong_image_number_is_refused(images):
    with pytest.raises(InputError, match="from 0 to 1"):
        CiderD([[["a"]], [["b"]]]).score([["a"]], images)
