"""SFRC's captioner (Eq 1 to 4): one LSTM that reads the last word and the mean of the image's features."""

from torch import Tensor

from .captioner import CaptionerModel
from .configuration import SFRCConfig
from .decoder import Context, Decoder, Rows, State, lstm_update
from .linear import Linear
from .products import Products


class SFRCDecoder(Decoder):
    def __init__(self, config: SFRCConfig, feature_size: int) -> None:
        super().__init__(config, feature_size)
        self.recurrent_gates = Linear(self.width, 4 * self.width, bias=False)

    def start(self, context: Context) -> State:
        zeros = context[0].new_zeros(len(context[0]), self.width)
        return zeros, zeros

    def recur(self, state: State, parents: Tensor, linear: Products) -> Tensor:
        return linear(self.recurrent_gates, state[0].index_select(0, parents))

    def step(self, state: State, gates: Tensor, context: Context, rows: Rows, linear: Products) -> tuple[State, None]:
        return lstm_update(gates, state[1]), None


class SFRCModel(CaptionerModel):
    config_class = SFRCConfig
    decoder_class = SFRCDecoder
