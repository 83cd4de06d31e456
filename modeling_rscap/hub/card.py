"""The model card: `README.md` with the Hub's metadata."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

import jinja2
from huggingface_hub import ModelCard, ModelCardData

from .. import __version__
from ..models.captioner import CaptionerModel
from ..models.processing import CaptionProcessor
from .credits import PAPERS, public_dataset, title_of
from .results import Evaluation, dataset_id, metric_name, model_index, protocol_name


@dataclass(frozen=True)
class CardDetails:
    """What a card says that the model's own files do not."""

    name: str  # what the snippets load: a Hub repository, or a folder beside them
    evaluations: Sequence[Evaluation] = ()
    datasets: Sequence[str] = ()  # by default, the one that the model was last trained on
    base_model: str | None = None  # by default, the backbone that training fetched from the Hub
    license: str | None = None
    notes: Sequence[str] = ()  # Markdown, shown under the scores


def make_card(
    model: CaptionerModel, processor: CaptionProcessor, details: CardDetails, widget: dict[str, str] | None = None
) -> ModelCard:
    """`widget` maps pictures in the repository to the model's captions of them."""
    config, widget = model.config, widget or {}
    training = config.training_data or {}
    trained_on = list(details.datasets or ([training["dataset"]] if training else []))
    scored_on = [evaluation["protocol"]["dataset"] for evaluation in details.evaluations]
    restricted = [known for known in map(public_dataset, trained_on) if known]
    metrics = list(dict.fromkeys(metric for evaluation in details.evaluations for metric in evaluation["scores"]))
    base_model = details.base_model or config.backbone_name
    data = ModelCardData(
        model_name=details.name.rpartition("/")[2],
        pipeline_tag="image-to-text",
        library_name="transformers",
        tags=["remote-sensing", "image-captioning", "rscap", config.model_type],
        language="en" if restricted else None,
        license=details.license,
        base_model=base_model,
        datasets=[dataset_id(name) for name in trained_on] or None,
        eval_results=model_index(details.evaluations) or None,
        widget=[{"src": picture, "output": {"text": text}} for picture, text in widget.items()] or None,
    )
    templates = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    templates.filters |= {"text": _as_text, "title": title_of, "metric": metric_name, "protocol": protocol_name}
    body = templates.from_string(files(__package__).joinpath("card.md").read_text(encoding="utf-8")).render(
        title=data.model_name,
        quoted_name=json.dumps(details.name, ensure_ascii=False),
        details=details,
        config=config,
        images=processor.image_processor,
        parameters=sum(weight.numel() for weight in model.parameters()),
        base_model=base_model,
        training=training,
        trained_on=trained_on,
        restricted=restricted,
        metrics=metrics,
        widget=widget,
        paper=PAPERS[config.model_type],
        cited=dict.fromkeys(known for known in map(public_dataset, trained_on + scored_on) if known),
        version=__version__,
    )
    return ModelCard(f"---\n{data.to_yaml()}\n---\n\n{body}")


def _as_text(value: object) -> str:
    """A name or caption that Markdown shows as it is written."""
    return re.sub(r"[\\`*_\[\]<>&|~$]", r"\\\g<0>", " ".join(str(value).split()))
