"""Importing this registers the models with the Auto classes, which then need no `trust_remote_code`."""

from transformers import AutoConfig, AutoImageProcessor, AutoModel, AutoModelForImageTextToText, AutoProcessor

from .models.pmm import PMMModel
from .models.processing import CaptionImageProcessor, CaptionProcessor
from .models.sfrc import SFRCModel

MODELS = {"sfrc": SFRCModel, "pmm": PMMModel}

for _name, _model in MODELS.items():
    AutoConfig.register(_name, _model.config_class)
    AutoModel.register(_model.config_class, _model)
    AutoModelForImageTextToText.register(_model.config_class, _model)
    AutoImageProcessor.register(_model.config_class, image_processor_classes={"pil": CaptionImageProcessor})
    AutoProcessor.register(_model.config_class, CaptionProcessor)
