"""CIDEr-D (Vedantam et al. 2015) on pycocoevalcap's scale, for evaluation and as the SCST reward."""

from collections.abc import Sequence

import numpy as np

from ..errors import InputError
from .ngrams import MAX_ORDER, Counts, Floats, Integers, ReferenceIndex, Tokens, lengths_of

LENGTH_SIGMA = 6.0
SCALE = 10.0


class DocumentFrequencies:
    """How many images of a corpus (`[image][caption][token]`) have each n-gram among their references."""

    def __init__(self, references: Sequence[Sequence[Tokens]]) -> None:
        if len(references) < 2:
            raise InputError(
                "CIDEr-D weighs words by how many images use them, so with a single image it is always zero: "
                "score more images together, or supply document_frequencies from a corpus such as the training split"
            )
        self.index = ReferenceIndex(references)
        # The last entry serves every n-gram that the corpus lacks: it counts as seen once.
        self._idf = [np.log(len(references) / np.append(images, 1)) for images in self.index.images_per_ngram()]

    def idf(self, order: int, ngrams: Integers) -> Floats:
        return self._idf[order].take(ngrams, mode="clip")


class CiderD:
    """Indexes references (`[image][caption][token]`) once. Tokens are any hashables: words or token ids.

    Document frequencies come from these references unless others are supplied.
    """

    def __init__(
        self, references: Sequence[Sequence[Tokens]], document_frequencies: DocumentFrequencies | None = None
    ) -> None:
        self._frequencies = document_frequencies or DocumentFrequencies(references)
        self.index = self._frequencies.index
        if document_frequencies is not None:
            self.index = ReferenceIndex(references, self.index.numbers.copy())
        self._reference_norms = [
            self._norms(order, counts, len(self.index.lengths)) for order, counts in enumerate(self.index.counts)
        ]

    def score(self, candidates: Sequence[Tokens], images: Sequence[int] | Integers) -> Floats:
        """The score of each `candidates[i]` against the references of image `images[i]`."""
        image = np.asarray(images, dtype=np.int64)
        known = len(self.index.captions_per_image)
        if image.shape != (len(candidates),) or ((image < 0) | (image >= known)).any():
            raise InputError(f"give one image number from 0 to {known - 1} for each of {len(candidates)} candidates")
        lengths = lengths_of(candidates)
        total = np.zeros(len(candidates))
        for order, match in enumerate(self.index.match(candidates, image)):
            candidate = match.candidates.caption[match.candidate_row]
            reference = match.references.caption[match.reference_row]
            reference_count = match.references.count[match.reference_row]
            clipped = np.minimum(match.candidates.count[match.candidate_row], reference_count)
            idf = self._frequencies.idf(order, match.candidates.ngram[match.candidate_row])
            norms = self._norms(order, match.candidates, len(candidates))
            cosine = clipped * reference_count * idf**2 / (norms[candidate] * self._reference_norms[order][reference])
            penalty = np.exp(-((lengths[candidate] - self.index.lengths[reference]) ** 2) / (2 * LENGTH_SIGMA**2))
            total += np.bincount(candidate, cosine * penalty, len(candidates))
        return total * SCALE / (MAX_ORDER * self.index.captions_per_image[image])

    def _norms(self, order: int, counts: Counts, captions: int) -> Floats:
        weights = counts.count * self._frequencies.idf(order, counts.ngram)
        norms = np.sqrt(np.bincount(counts.caption, weights**2, captions))
        return np.where(norms > 0, norms, 1.0)
