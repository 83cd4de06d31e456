"""Training steps and searches at the peer's shapes, for both sides. Each takes the number of the round."""

from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from transformers import ResNetConfig

from benchmarks.peer import BATCH, CHANNELS, DEVICE, MAX_TOKENS, REGIONS, Peer
from modeling_rscap.auto import MODELS
from modeling_rscap.data import DatasetOptions, load_corpus
from modeling_rscap.data.vocabulary import build_tokenizer
from modeling_rscap.models.processing import CaptionImageProcessor, CaptionProcessor
from modeling_rscap.trainers.cross_entropy import CrossEntropyTrainer
from modeling_rscap.trainers.examples import Examples
from modeling_rscap.trainers.scst import ScstTrainer
from modeling_rscap.trainers.settings import Settings
from tests.models.plain import plain_loss


class _Features:
    """The real ones where the peer's run left them; otherwise random, which does not change a step's time."""

    def __init__(self, path):
        shape = BATCH, REGIONS, CHANNELS
        self.values = np.load(path, mmap_mode="r") if path else np.random.default_rng(0).random(shape, np.float32)

    def stack(self, images):
        return torch.from_numpy(self.values[np.asarray(images) % len(self.values)])


class Bench:
    """Plain UpDown by default. With `trained`, the folder of the peer's run, both sides hold its weights."""

    def __init__(self, dataset, checkout=None, trained=None, method="pmm", **config):
        corpus = load_corpus(DatasetOptions(dataset))
        samples = corpus.split("train")
        tokenizer = build_tokenizer(caption for sample in samples for caption in sample.captions)
        processor = CaptionProcessor(CaptionImageProcessor(), tokenizer)
        self.train = Examples(corpus, samples, processor, _Features(trained and trained / "features.npy"))
        stub = ResNetConfig(embedding_size=1, hidden_sizes=[CHANNELS], depths=[1])  # it never runs
        config = {"memory_slots": 0, **config} if method == "pmm" else config
        self.model = MODELS[method](
            MODELS[method].config_class(vision_config=stub, vocab_size=len(tokenizer), **config)
        ).to(DEVICE)
        self.model.generation_config.update(num_beams=5, length_penalty=0.0, max_new_tokens=MAX_TOKENS)
        self.checkout, self.trained, self.scratch = checkout, trained, TemporaryDirectory()
        if trained:
            self.model.decoder.load_state_dict(self.peer.weights_for_our_decoder())

    @cached_property
    def peer(self):
        peer = Peer(self.checkout, self.model.config.vocab_size)
        if self.trained:
            peer.model.load_state_dict(torch.load(self.trained / "peer.pt"))
            peer.optimizer.param_groups[0]["lr"] = 0.0
        return peer

    def training(self, scst=False, **settings):
        """(ours, theirs). Ours is what the Trainer does between reading a batch and logging."""
        rates = {"learning_rate": 0.0, "scst_learning_rate": 0.0} if self.trained else {}
        settings = Settings(max_grad_norm=1.0, **rates, **settings)
        folder = Path(self.scratch.name)
        trainer = (ScstTrainer if scst else CrossEntropyTrainer)(self.model, self.train, self.train, settings, folder)
        optimizer, shares = trainer.create_optimizer(), list(trainer.batches.shares())

        def ours(index):
            trainer.training_step(self.model, {**trainer.batches.collate(shares[index]), "share": shares[index]})
            trainer._clip_grad_norm(self.model)
            optimizer.step()
            self.model.zero_grad()
            if trainer.teacher:
                trainer.teacher.on_step_end()

        def theirs(index):
            features, labels = self.train.features.stack(shares[index].images), self.train.labels(shares[index].images)
            if self.checkout and scst:
                self.peer.scst_step(features, labels, beams=settings.scst_search == "beam")
            elif self.checkout:
                self.peer.cross_entropy_step(features, labels)
            else:
                plain_loss(self.model, features.to(DEVICE), labels.to(DEVICE)).backward()
                optimizer.step()
                self.model.zero_grad()

        if scst and self.checkout:
            self.peer.prepare_reward(self.train.token_ids)
        return ours, theirs

    def validation_batch(self, index):
        images = range(len(self.train) + index % 7, len(self.train.features.values), 7)
        return self.train.features.stack(images).to(DEVICE)

    def searching(self, steps=None):
        """(ours, theirs) on validation images. With `steps`, no caption of ours may end before that many."""
        forced = {"min_new_tokens": steps, "max_new_tokens": steps}
        return (
            lambda index: self.model.eval().generate(image_features=self.validation_batch(index), **forced),
            lambda index: self.peer.beam_search(self.validation_batch(index), steps or MAX_TOKENS),
        )

    def agreement(self):
        """The two sides' losses on one batch, and the share of validation captions that are the same."""
        features, labels = (
            self.train.features.stack(range(BATCH)).to(DEVICE),
            self.train.labels(range(BATCH)).to(DEVICE),
        )
        self.peer.model.eval()
        losses = self.model.eval()(image_features=features, labels=labels).loss, self.peer.loss(features, labels)
        ours, theirs = self.searching()
        same = [
            [word for word in mine if word > 3] == other
            for index in range(7)
            for mine, other in zip(ours(index).tolist(), theirs(index), strict=True)
        ]
        return [loss.item() for loss in losses], sum(same) / len(same)
