"""Both decoders as the papers print them: one padded row per caption, one equation per line.

These share nothing with the package but its weights. The benchmarks time them when the peer is not at hand.
"""

import torch
from torch.nn import functional

BOS = 1


def linear(layer, x):
    return x @ layer.weight.T + (0 if layer.bias is None else layer.bias)


def lstm(weight, bias, x, c):
    """SFRC, Eq 2. `x` holds the previous hidden state too."""
    i, f, o, candidate = (x @ weight.T + bias).chunk(4, dim=1)
    c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(candidate)
    return torch.sigmoid(o) * torch.tanh(c), c


class PlainSFRC:
    def __init__(self, decoder, features):
        self.d = d = decoder
        self.v = torch.relu(linear(d.image_projection, features.mean(1)))  # Eq 1
        self.weight = torch.cat([d.word_gates.weight, d.image_gates.weight, d.recurrent_gates.weight], dim=1)
        self.h = self.c = torch.zeros_like(self.v)

    def step(self, words):
        x = torch.cat([self.d.embedding.weight[words], self.v, self.h], dim=1)
        self.h, self.c = lstm(self.weight, self.d.image_gates.bias, x, self.c)
        return linear(self.d.head, self.h)  # Eq 3


class PlainPMM:
    def __init__(self, decoder, features):
        self.d = d = decoder
        self.v = torch.relu(linear(d.region_projection, features))
        self.v_g = torch.relu(linear(d.image_projection, features.mean(1)))  # Eq 5
        self.keys = linear(d.attention.key, self.v)
        self.weight = torch.cat([d.word_gates.weight, d.image_gates.weight, d.attention_gates.weight], dim=1)
        self.h1 = self.c1 = self.h2 = self.c2 = self.h3 = self.c3 = torch.zeros_like(self.v_g)
        if d.memory:
            self.D = d.memory.initial_slots.repeat(len(features), 1, 1)
            self.omega = torch.ones_like(self.D[:, :, 0]) / self.D.shape[1]
            self.S = torch.zeros_like(self.D[:, 0])

    def step(self, words):
        d = self.d
        x1 = torch.cat([d.embedding.weight[words], self.v_g, self.h2], dim=1)  # Eq 6
        self.h1, self.c1 = lstm(self.weight, d.image_gates.bias, torch.cat([x1, self.h1], dim=1), self.c1)
        match = torch.tanh(self.keys + linear(d.attention.query, self.h1)[:, None])
        self.alpha = torch.softmax(linear(d.attention.score, match)[:, :, 0], dim=1)  # Eq 8 and 9
        delta = (self.alpha[:, :, None] * self.v).sum(1)  # Eq 10
        x2 = torch.cat([self.h1, delta, self.remember()] if d.memory else [self.h1, delta], dim=1)  # Eq 7 and 16
        gates = d.language_gates
        self.h2, self.c2 = lstm(gates.weight, gates.bias, torch.cat([self.h2, x2], dim=1), self.c2)
        return linear(d.head, self.h2)

    def remember(self):
        m, size = self.d.memory, self.S.shape[1]
        x3 = torch.cat([self.h1, self.S], dim=1)  # Eq 11
        gates = m.controller_gates
        self.h3, self.c3 = lstm(gates.weight, gates.bias, torch.cat([x3, self.h3], dim=1), self.c3)
        address = linear(m.address, self.h3)
        key, g = address[:, :size], torch.sigmoid(address[:, size : size + 1])
        phi = functional.cosine_similarity(key[:, None], self.D, dim=2)
        theta = torch.softmax(torch.exp(m.log_precision) * phi, dim=1)  # Eq 12
        theta = g * theta + (1 - g) * self.omega  # Eq 13
        if m.update == "paper":
            self.omega = torch.softmax(theta, dim=1)  # Eq 14
        else:
            powers = theta ** (1 + functional.softplus(address[:, -1:]))
            self.omega = powers / powers.sum(1, keepdim=True)
        w = self.omega[:, :, None]
        self.S = (w * self.D).sum(1)  # Eq 15
        delete, add = (part[:, None] for part in linear(m.write, self.h1).chunk(2, dim=1))
        if m.update == "paper":
            self.D = self.D - w * delete + w * add  # Eq 17
        else:
            self.D = self.D * (1 - w * torch.sigmoid(delete)) + w * add
        return self.S


def plain_logits(model, features, labels):
    """[images, captions, tokens] labels -> [images, captions, tokens, vocabulary]"""
    plain = PlainPMM if model.config.model_type == "pmm" else PlainSFRC
    decoder = plain(model.decoder, features.repeat_interleave(labels.shape[1], dim=0))
    words = functional.pad(labels.flatten(0, 1)[:, :-1].clamp_min(0), (1, 0), value=BOS)
    return torch.stack([decoder.step(column) for column in words.T], dim=1).unflatten(0, labels.shape[:2])


def plain_loss(model, features, labels):
    return functional.cross_entropy(plain_logits(model, features, labels).flatten(0, 2), labels.flatten())
