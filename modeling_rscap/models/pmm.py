"""PMM's captioner (Eq 5 to 10): an attention LSTM and a language LSTM, with the memory between them."""

import torch
from torch import Tensor

from .attention import RegionAttention
from .captioner import CaptionerModel
from .configuration import PMMConfig
from .decoder import Context, Decoder, Rows, State, lstm_update
from .linear import Linear
from .memory import MemoryState, PersistentMemory
from .products import Products


class PMMDecoder(Decoder):
    def __init__(self, config: PMMConfig, feature_size: int) -> None:
        super().__init__(config, feature_size)
        self.region_projection = Linear(feature_size, self.width)
        self.attention_gates = Linear(2 * self.width, 4 * self.width, bias=False)  # h2, h1
        self.attention = RegionAttention(self.width, config.attention_size)
        self.memory = None
        if config.memory_slots:
            self.memory = PersistentMemory(self.width, config.memory_slots, config.memory_size, config.memory_update)
        read_size = config.memory_size if self.memory else 0
        self.language_gates = Linear(3 * self.width + read_size, 4 * self.width)  # h2, h1, attended, S

    def look(self, features: Tensor) -> Context:
        regions = self.dropout(self.region_projection(features).relu())  # [images, regions, width]
        return *super().look(features), *self.attention.look(regions)

    def start(self, context: Context) -> State:
        images = len(context[0])
        zeros = context[0].new_zeros(images, self.width)
        return zeros, zeros, zeros, zeros, *(self.memory.start(images) if self.memory else ())

    def recur(self, state: State, parents: Tensor, linear: Products) -> Tensor:
        h2, _, h1 = state[:3]
        return linear(self.attention_gates, torch.cat([h2, h1], dim=1).index_select(0, parents))

    def step(self, state: State, gates: Tensor, context: Context, rows: Rows, linear: Products) -> tuple[State, Tensor]:
        h2, c2, _, c1 = state[:4]
        h1, c1 = lstm_update(gates, c1)  # Eq 6
        attended, weights = self.attention(h1, context[1:], rows, linear)
        memory = self.memory(h1, MemoryState(*state[4:]), linear) if self.memory else ()
        language_inputs = torch.cat([h2, h1, attended, *memory[:1]], dim=1)  # Eq 7 and 16
        h2, c2 = lstm_update(linear(self.language_gates, language_inputs), c2)
        return (h2, c2, h1, c1, *memory), weights


class PMMModel(CaptionerModel):
    config_class = PMMConfig
    decoder_class = PMMDecoder
