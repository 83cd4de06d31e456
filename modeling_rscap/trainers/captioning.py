"""What the two captioning stages share: the teacher, validation, and the choice of the weights to keep."""

import logging
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from accelerate.utils import gather_object
from transformers import TrainerControl

from ..metrics import CiderD, tokenize
from ..models.captioner import CaptionerModel
from ..models.configuration import EOS
from ..models.processing import CaptionProcessor
from .batches import Share
from .examples import Examples
from .selection import BestWeights, Choice
from .settings import Settings
from .stage import Plan, StageTrainer
from .teacher import EmaTeacher

logger = logging.getLogger(__name__)

# With fewer, the best validation score is mostly luck.
MIN_VALIDATION_IMAGES = 20
VALIDATION_BATCH_SIZE = 32

# Called in the main process with the model that has just scored best, and a line that says where and how well.
NewBestCallback = Callable[[CaptionerModel, CaptionProcessor, str], None]


class CaptioningTrainer(StageTrainer):
    control: TrainerControl
    on_new_best: NewBestCallback | None = None

    def __init__(
        self,
        model: CaptionerModel,
        collate: Callable[[Share], dict[str, Any]],
        plan: Plan,
        validation: Examples,
        settings: Settings,
        output_dir: Path,
    ) -> None:
        model.backbone.requires_grad_(model.config.train_encoder)
        super().__init__(model, collate, plan, settings, output_dir, validation.processor)
        self.validation = validation
        self.best = BestWeights()
        self.add_callback(self.best)
        self.teacher = None
        if settings.self_ensemble or settings.self_distillation:
            # With no ensemble, the teacher is the student as it stood after the last step.
            self.teacher = EmaTeacher(model, settings.ensemble_decay if settings.self_ensemble else 0.0)
            self.add_callback(self.teacher)

    def run(self) -> None:
        """Leaves the chosen weights in the model."""
        super().run()
        if choice := self.best.choice:
            self.model.load_state_dict(self.best.state, strict=False)
            logger.info(
                f"{self.stage}: kept the {choice.weights} of step {choice.step}, "
                f"with validation CIDEr-D {choice.cider_d:.3f}"
            )
        else:
            logger.info(
                f"{self.stage}: kept the final weights; {len(self.validation)} validation images are too few to choose"
                f" by, which takes {MIN_VALIDATION_IMAGES}"
            )

    def validates(self) -> bool:
        return len(self.validation) >= MIN_VALIDATION_IMAGES

    def weight_groups(self) -> list[dict[str, Any]]:
        groups: list[dict[str, Any]] = [{"params": list(self.model.decoder.parameters())}]
        if self.encoder_learns:
            groups.append({"params": list(self.model.backbone.parameters()), "lr": self.settings.encoder_learning_rate})
        return groups

    def evaluate(self, *_: Any, **__: Any) -> dict[str, float]:
        step = self.state.global_step
        models = {"student": self.model}
        if self.teacher and self.settings.self_ensemble and step > 0:
            models["teacher"] = self.teacher.model
        candidates = [self._validate(name, model) for name, model in models.items()]
        winner = max(candidates, key=lambda candidate: (self.best.admits(candidate), candidate.cider_d))
        choice = self.best.consider(winner, models[winner.weights])
        if 0 < self.settings.patience <= choice.validations_since:
            self.control.should_training_stop = True
        if self.on_new_best and choice.step == step > 0 and self.is_world_process_zero():
            summary = f"{self.stage}, step {step}: validation CIDEr-D {choice.cider_d:.3f}"
            self.on_new_best(models[winner.weights], self.processing_class, summary)

        metrics = {"eval_cider_d": winner.cider_d, "eval_unended": winner.unended, "eval_kept_cider_d": choice.cider_d}
        if len(candidates) > 1:
            metrics |= {f"eval_{candidate.weights}_cider_d": candidate.cider_d for candidate in candidates}
        self.log(dict(metrics))
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def _validate(self, name: str, model: CaptionerModel) -> Choice:
        """Each process captions its share of the images; all score the whole."""
        model.eval()
        images = range(len(self.validation))
        mine = images[self.args.process_index :: self.args.world_size]
        captions: list[tuple[int, str, bool]] = []
        for start in range(0, len(mine), VALIDATION_BATCH_SIZE):
            batch = mine[start : start + VALIDATION_BATCH_SIZE]
            try:
                sequences: Any = model.generate(**self._prepare_inputs(self.validation.inputs(batch)))
            except ValueError:  # with the model's own settings, only scores that are not finite leave no caption
                self.refuse_to_go_on("model's output")
            texts = self.processing_class.batch_decode(sequences, skip_special_tokens=True)
            captions += zip(batch, texts, (sequences != EOS).all(1).tolist(), strict=True)
        _, texts, unended = zip(*sorted(gather_object(captions)), strict=True)
        cider_d = float(self._validation_metric.score([tokenize(text) for text in texts], images).mean())
        return Choice(cider_d, self.state.global_step, name, unended=sum(unended))

    @cached_property
    def _validation_metric(self) -> CiderD:
        return CiderD(self.validation.references)
