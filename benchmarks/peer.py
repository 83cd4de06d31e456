"""Drives a checkout of ruotianluo/ImageCaptioning.pytorch (with its `cider` submodule) on our data.

As a program, it is the peer's side of the two whole-command timings:

    python -m benchmarks.peer CHECKOUT train UCM_FOLDER WORK
    python -m benchmarks.peer CHECKOUT caption IMAGE_FOLDER WORK
"""

import importlib
import json
import math
import sys
import time
from collections import defaultdict
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

WIDTH, CHANNELS, REGIONS, BATCH = 512, 2048, 49, 30
MAX_TOKENS = 20  # the peer's default
EPOCHS = 9
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
EOS = 2  # ours; the peer starts, ends and pads with 0


class Peer:
    def __init__(self, checkout, vocab_size):
        sys.path[:0] = [str(checkout), str(Path(checkout) / "cider")]
        # The package's own __init__ imports models that no longer load.
        package = sys.modules["captioning.models"] = ModuleType("captioning.models")
        package.__path__ = [str(Path(checkout) / "captioning" / "models")]
        options = SimpleNamespace(
            **dict.fromkeys(("input_encoding_size", "rnn_size", "att_hid_size"), WIDTH),
            **dict.fromkeys(("fc_feat_size", "att_feat_size"), CHANNELS),
            vocab_size=vocab_size - 1,
            vocab={},
            num_layers=2,
            drop_prob_lm=0.5,
            max_length=MAX_TOKENS,
        )
        self.model = importlib.import_module("captioning.models.AttModel").UpDownModel(options).to(DEVICE)
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=5e-4)

    def loss(self, features, labels):
        losses = importlib.import_module("captioning.modules.losses")
        features, labels = features.to(DEVICE), labels.to(DEVICE)
        targets = peer_ids(labels)
        log_probabilities = self.model(features.mean(1), features, functional.pad(targets[..., :-1], (1, 0)))
        return losses.LanguageModelCriterion()(log_probabilities, targets, (labels >= 0).float())

    def cross_entropy_step(self, features, labels):
        self.model.train()
        self._descend(self.loss(features, labels))

    def prepare_reward(self, token_ids):
        """Document frequencies of the training split, which the peer would read from a file."""
        rewards = importlib.import_module("captioning.utils.rewards")
        count_ngrams = importlib.import_module("pyciderevalcap.ciderD.ciderD_scorer").precook
        rewards.CiderD_scorer = rewards.CiderD(df="corpus")
        scorer = rewards.CiderD_scorer.cider_scorer
        scorer.df_mode, scorer.ref_len, scorer.document_frequency = (
            "given",
            math.log(len(token_ids)),
            defaultdict(float),
        )
        for captions in token_ids:
            texts = [rewards.array_to_str([*caption[:-1], 0]) for caption in captions]
            for ngram in {ngram for text in texts for ngram in count_ngrams(text)}:
                scorer.document_frequency[ngram] += 1

    def scst_step(self, features, labels, beams):
        """Five beams or five samples, and the leave-one-out baseline, so no second search."""
        options = SimpleNamespace(
            structure_loss_type="new_self_critical",
            train_sample_n=5,
            cider_reward_weight=1,
            bleu_reward_weight=0,
            entropy_reward_weight=0,
        )
        self.model.train()
        features = features.to(DEVICE)
        search = {"sample_n": 5, **({"beam_size": 5} if beams else {"sample_method": "sample"})}
        words, log_probabilities = self.model(features.mean(1), features, None, opt=search, mode="sample")
        criterion = importlib.import_module("captioning.modules.losses").StructureLosses(options)
        self._descend(criterion(log_probabilities, words, peer_ids(labels).numpy())["loss"])

    @torch.no_grad()
    def beam_search(self, features, max_tokens=MAX_TOKENS):
        """Each caption's word ids."""
        self.model.eval().seq_length = max_tokens
        features = features.to(DEVICE)
        words, _ = self.model(features.mean(1), features, None, opt={"beam_size": 5, "sample_n": 1}, mode="sample")
        return [[word for word in row if word] for row in words.tolist()]

    def _descend(self, loss):
        self.optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_value_(self.model.parameters(), 0.1)
        self.optimizer.step()

    def weights_for_our_decoder(self):
        """The same function in our layout, so that both sides run one model."""
        peer = self.model.state_dict()

        def gates(lstm, name):
            admit, keep, candidate, reveal = peer[f"core.{lstm}_lstm.{name}"].chunk(4)
            return torch.cat([admit, keep, reveal, candidate])

        from_h2, from_image, from_word = gates("att", "weight_ih").chunk(3, dim=1)
        from_attended, from_h1 = gates("lang", "weight_ih").chunk(2, dim=1)
        embedding = peer["embed.0.weight"].relu()
        embedding[1] = embedding[0]
        swapped = [EOS, 1, 0, *range(3, len(embedding))]
        renamed = {"image_projection": "fc_embed.0", "region_projection": "att_embed.0"}
        return {
            **{f"{ours}.{part}": peer[f"{its}.{part}"] for ours, its in renamed.items() for part in ("weight", "bias")},
            "embedding.weight": embedding,
            "word_gates.weight": from_word,
            "image_gates.weight": from_image,
            "image_gates.bias": gates("att", "bias_ih") + gates("att", "bias_hh"),
            "attention_gates.weight": torch.cat([from_h2, gates("att", "weight_hh")], dim=1),
            "attention.key.weight": peer["ctx2att.weight"],
            "attention.key.bias": peer["ctx2att.bias"] + peer["core.attention.h2att.bias"],
            "attention.query.weight": peer["core.attention.h2att.weight"],
            "attention.score.weight": peer["core.attention.alpha_net.weight"],
            "language_gates.weight": torch.cat([gates("lang", "weight_hh"), from_h1, from_attended], dim=1),
            "language_gates.bias": gates("lang", "bias_ih") + gates("lang", "bias_hh"),
            "head.weight": peer["logit.weight"][swapped],
            "head.bias": peer["logit.bias"][swapped],
        }


def peer_ids(labels):
    return labels.masked_fill(labels <= EOS, 0)


def resnet_features(paths):
    """Batches of eager ResNet-50 features at 224 pixels: [images, 49, 2048]."""
    from transformers import AutoModel

    resnet = AutoModel.from_pretrained("microsoft/resnet-50").to(DEVICE)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    for start in range(0, len(paths), 10):
        images = [Image.open(path).convert("RGB").resize((224, 224)) for path in paths[start : start + 10]]
        pixels = ((torch.from_numpy(np.stack(images)) / 255 - mean) / std).permute(0, 3, 1, 2)
        with torch.no_grad():
            yield resnet(pixels.to(DEVICE)).last_hidden_state.flatten(2).transpose(1, 2).contiguous()


def train(checkout, dataset, work):
    """From a cold start. Records the score, and the time since the start, after each epoch."""
    started = time.perf_counter()
    from modeling_rscap.data import DatasetOptions, load_corpus
    from modeling_rscap.data.vocabulary import build_tokenizer
    from modeling_rscap.metrics import score
    from modeling_rscap.models.processing import pad_labels

    corpus = load_corpus(DatasetOptions(dataset))
    samples, validation = corpus.split("train"), corpus.split("validation")
    features = torch.cat([*resnet_features([sample.source() for sample in samples + validation])])
    tokenizer = build_tokenizer(caption for sample in samples for caption in sample.captions)
    ids = [tokenizer(list(sample.captions))["input_ids"] for sample in samples]
    torch.manual_seed(0)
    peer, history = Peer(checkout, len(tokenizer)), []
    for epoch in range(EPOCHS):
        peer.optimizer.param_groups[0]["lr"] = 5e-4 * 0.8 ** (epoch // 3)
        for batch in torch.randperm(len(samples)).split(BATCH):
            peer.cross_entropy_step(features[batch], torch.from_numpy(pad_labels([ids[image] for image in batch])))
        words = [caption for batch in features[len(samples) :].split(BATCH) for caption in peer.beam_search(batch)]
        cider_d = score(tokenizer.batch_decode(words), [list(sample.captions) for sample in validation])["cider_d"]
        if all(cider_d > earlier["cider_d"] for earlier in history):
            torch.save(peer.model.state_dict(), work / "peer.pt")
        history.append({"epoch": epoch + 1, "cider_d": cider_d, "seconds": time.perf_counter() - started})
        print(history[-1], file=sys.stderr, flush=True)
    np.save(work / "features.npy", features.cpu().numpy())
    (work / "peer.json").write_text(json.dumps(history))


def caption(checkout, folder, work):
    weights = torch.load(work / "peer.pt")
    peer = Peer(checkout, len(weights["logit.bias"]))
    peer.model.load_state_dict(weights)
    batches = resnet_features(sorted(Path(folder).iterdir()))
    for first in batches:  # the search is quicker on 30 images, the encoder on 10
        print(peer.beam_search(torch.cat([first, *(batch for _, batch in zip(range(2), batches, strict=False))])))


if __name__ == "__main__":
    checkout, task, source, work = sys.argv[1:]
    {"train": train, "caption": caption}[task](Path(checkout), source, Path(work))
