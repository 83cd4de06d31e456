"""The settings that a model folder stores in `config.json`."""

from typing import Any, ClassVar

from transformers import AutoConfig, PreTrainedConfig, ResNetConfig

FORMAT_VERSION = 1
PAD, BOS, EOS, UNK = range(4)
SPECIAL_TOKENS = ("<pad>", "<bos>", "<eos>", "<unk>")


class CaptionerConfig(PreTrainedConfig):
    """What SFRC and PMM have in common.

    Attributes:
        vision_config: The backbone's own config. ResNet-101 by default, as in both papers.
        backbone_name: Its name on the Hub, if that is where training got it.
        grid_size: Pool the backbone's features to this many regions a side. `None` keeps its native grid.
        feature_layers: How many of a transformer backbone's layers make up the features.
        standardize_features: Whether the features are centred and scaled as the training images' were.
        feature_dropout: The share of an image's channels that training hides, the same ones in every region.
        train_encoder: Whether gradients reach the backbone. A frozen one also stays in evaluation mode.
        training_data: Which dataset and split the model was last trained on.
        num_training_images: How many image digests the weights file holds.
    """

    sub_configs: ClassVar[dict[str, type]] = {"vision_config": AutoConfig}
    _auto_class = "AutoConfig"

    vision_config: Any = None
    backbone_name: str | None = None
    grid_size: int | None = None
    feature_layers: int = 1
    standardize_features: bool = False
    feature_dropout: float = 0.0
    train_encoder: bool = False
    vocab_size: int = 1000
    embedding_size: int = 512
    hidden_size: int = 512
    dropout: float = 0.5
    pad_token_id: int = PAD
    bos_token_id: int = BOS
    eos_token_id: int = EOS
    unk_token_id: int = UNK
    training_data: dict[str, Any] | None = None
    num_training_images: int = 0
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(f"This model has format {self.format_version}, which needs a newer rscap. Upgrade it.")
        if self.vision_config is None:
            self.vision_config = ResNetConfig(depths=[3, 4, 23, 3])
        elif isinstance(self.vision_config, dict):
            config_class = type(AutoConfig.for_model(self.vision_config["model_type"]))
            self.vision_config = config_class.from_dict(self.vision_config)
        super().__post_init__(**kwargs)


class SFRCConfig(CaptionerConfig):
    """One LSTM on the mean of the image's features."""

    model_type = "sfrc"


class PMMConfig(CaptionerConfig):
    """Two LSTMs with attention (UpDown) and an external memory.

    Attributes:
        memory_slots: Rows of the memory. 0 leaves plain UpDown.
        memory_size: The width of each row.
        memory_update: `paper` as printed, or `ntm` for the Neural Turing Machine's sharpening and erasing.
    """

    model_type = "pmm"

    attention_size: int = 512
    memory_slots: int = 20
    memory_size: int = 512
    memory_update: str = "paper"
