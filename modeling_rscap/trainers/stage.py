"""What every stage has in common: its batches, optimiser, schedule, progress bar and resumable checkpoints."""

import logging
import math
import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR
from tqdm import tqdm
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainerState, TrainingArguments

from ..errors import InputError
from .batches import Batches, Share, seed_from
from .checkpoints import Resumable, ends_its_stage, last_whole_checkpoint, seal
from .settings import Settings

logger = logging.getLogger(__name__)

LOGGING_STEPS = 10
WARM_UP_SHARE = 0.05
MOST_WORKERS = 8


@dataclass(frozen=True)
class Plan:
    """A stage's own settings."""

    images: int
    epochs: int
    batch_size: int
    learning_rate: float
    schedule: str = "constant"
    weight_decay: float = 0.0
    min_steps: int = 0


class _Arguments(TrainingArguments):
    @property
    def n_gpu(self) -> int:
        return min(super().n_gpu, 1)  # one device per process: DataParallel cannot split a prefix tree


class StageTrainer(Trainer):
    """A subclass names the stage, builds its batches and computes its loss.

    A loss is the sum over this process's images, times `share.scale`, over the count in the whole batch. The gradient
    is then the whole batch's mean however the batch is split.
    """

    stage: ClassVar[str]
    loss_is_scaled_for_ga = True

    def __init__(
        self,
        model: nn.Module,
        collate: Callable[[Share], dict[str, Any]],
        plan: Plan,
        settings: Settings,
        output_dir: Path,
        processor: Any = None,
    ) -> None:
        self.plan, self.settings, self.folder = plan, settings, output_dir / self.stage
        processes = PartialState()
        on_cpu = processes.device.type == "cpu"
        self.encoder_learns = any(weight.requires_grad for weight in model.get_submodule("backbone").parameters())
        workers = settings.workers
        if workers is None:
            workers = _spare_cores() if self.encoder_learns and not on_cpu else 0
        self.batches = Batches(
            collate,
            plan.images,
            plan.batch_size,
            seed_from(settings.seed, *self.stage.encode()),
            settings.gradient_accumulation_steps,
            processes.process_index,
            processes.num_processes,
            workers,
            pin_memory=workers > 0 and processes.device.type == "cuda",
        )
        epoch = self.batches.steps_per_epoch
        planned = max(plan.epochs, math.ceil(plan.min_steps / epoch)) * epoch
        arguments = _Arguments(
            output_dir=str(self.folder),
            max_steps=min(planned, settings.max_steps or planned),
            gradient_accumulation_steps=settings.gradient_accumulation_steps,
            max_grad_norm=settings.max_grad_norm,
            bf16=settings.mixed_precision == "bf16",
            fp16=settings.mixed_precision == "fp16",
            seed=settings.seed,
            use_cpu=on_cpu,
            accelerator_config={"use_configured_state": True},
            ddp_find_unused_parameters=self.encoder_learns,  # a backbone may have a pooler that we never call
            ddp_broadcast_buffers=False,
            logging_steps=LOGGING_STEPS,
            logging_nan_inf_filter=False,
            save_strategy="no",
            report_to="tensorboard",
            disable_tqdm=True,
        )
        super().__init__(model, arguments, processing_class=processor)
        self.remove_callback(PrinterCallback)
        self.add_callback(_Pace(self))
        self.add_callback(_Progress(self.stage))

    def run(self) -> None:
        """Train, from the last whole checkpoint if there is one."""
        found = [last_whole_checkpoint(self.folder) if self.is_world_process_zero() else None]
        checkpoint = broadcast_object_list(found)[0]
        if checkpoint is None:
            self.before_first_step()
        else:
            for callback in self.resumable_callbacks():
                callback.restore(checkpoint)
            if ends_its_stage(checkpoint):
                logger.info(f"{self.stage}: already done")
                self._load_from_checkpoint(str(checkpoint))
                self.state = TrainerState.load_from_json(checkpoint / "trainer_state.json")
                return
            logger.info(f"{self.stage}: continuing from {checkpoint}")
        with closing(self.batches):
            self.train(resume_from_checkpoint=checkpoint and str(checkpoint))
        self.state.log_history.pop()  # the closing summary covers only this launch
        self.accelerator.unwrap_model(self.model, keep_fp32_wrapper=False)

    def before_first_step(self) -> None:
        """Not called in a run that is continued."""

    def validates(self) -> bool:
        return False

    def fewest_steps_between_checkpoints(self) -> int:
        return self.settings.validation_steps

    def resumable_callbacks(self) -> list[Resumable]:
        return [callback for callback in self.callback_handler.callbacks if isinstance(callback, Resumable)]

    def get_train_dataloader(self) -> Batches:
        return self.batches

    def get_resumed_dataloader(self, dataloader: Batches, num_batches: int) -> Batches:
        return replace(dataloader, skipped=num_batches)

    def floating_point_ops(self, inputs: Any) -> int:
        return 0  # the estimate is for transformers, and counts every weight again at each step

    def weight_groups(self) -> list[dict[str, Any]]:
        return [{"params": [weight for weight in self.model.parameters() if weight.requires_grad]}]

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        rate, decay = self.plan.learning_rate, self.plan.weight_decay
        self.optimizer = torch.optim.Adam(self.weight_groups(), lr=rate, weight_decay=decay, fused=True)
        return self.optimizer

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> LambdaLR:
        schedule, epoch = self.plan.schedule, self.batches.steps_per_epoch
        self.lr_scheduler = LambdaLR(
            self.optimizer, lambda step: rate_factor(schedule, step, num_training_steps, epoch)
        )
        return self.lr_scheduler

    def training_step(self, model: nn.Module, inputs: dict[str, Any], num_items_in_batch: Any = None) -> Tensor:
        torch.manual_seed(inputs["share"].seed)
        loss = super().training_step(model, inputs)
        if not self.accelerator.reduce(loss).isfinite():
            self.refuse_to_go_on("loss")
        return loss

    def refuse_to_go_on(self, what: str) -> None:
        raise InputError(
            f"{self.stage}: the {what} stopped being finite near step {self.state.global_step + 1}. The checkpoints in "
            f"{self.folder} are from before that. Train again in a new folder with a lower learning rate"
        )

    def _save_checkpoint(self, model: nn.Module, trial: Any) -> None:
        if not all(weight.isfinite().all() for weight in self.model.parameters() if weight.requires_grad):
            self.refuse_to_go_on("weights' size")
        checkpoint = self.folder / f"checkpoint-{self.state.global_step}"
        try:
            super()._save_checkpoint(model, trial)
            self.accelerator.wait_for_everyone()
            if self.is_world_process_zero():
                for callback in self.resumable_callbacks():
                    callback.save(checkpoint)
                seal(checkpoint, finished=self.control.should_training_stop)
        except (OSError, SafetensorError, RuntimeError) as error:  # torch.save reports a full disk as the last
            raise InputError(
                f"cannot write {checkpoint}: {error}. If the disk is full, free some space and run the same command"
            ) from error


def _spare_cores() -> int:
    """This process's share of the machine's cores, less its own."""
    share = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    return max(0, min(share - 1, MOST_WORKERS))


def rate_factor(schedule: str, step: int, steps: int, steps_per_epoch: int) -> float:
    if schedule == "step":
        return 0.8 ** (step // steps_per_epoch // 3)
    if schedule == "cosine":
        return min(1, (step + 1) / (WARM_UP_SHARE * steps)) * (1 + math.cos(math.pi * step / steps)) / 2
    return 1.0


class _Pace(TrainerCallback):
    """When to validate and save."""

    def __init__(self, trainer: StageTrainer) -> None:
        self.trainer = trainer
        epoch = trainer.batches.steps_per_epoch
        self.interval = math.ceil(trainer.fewest_steps_between_checkpoints() / epoch) * epoch

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.trainer.encoder_learns and args.world_size > 1:
            # Each process saw other images; all must validate, average and save the same batch-norm statistics.
            for buffer in self.trainer.model.buffers():
                torch.distributed.broadcast(buffer, 0)
        step, save_steps = state.global_step, self.trainer.settings.save_steps
        due = step % self.interval == 0 or step == state.max_steps or control.should_training_stop
        control.should_log |= due
        control.should_evaluate = due and self.trainer.validates()
        control.should_save = due or (save_steps is not None and step % save_steps == 0)


class _Progress(TrainerCallback):
    """The Trainer's own bar prints its logs to standard output, which is for results."""

    def __init__(self, stage: str) -> None:
        self.stage = stage
        self.shown: dict[str, float] = {}

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        hidden = not state.is_world_process_zero
        self.bar = tqdm(
            desc=self.stage, total=state.max_steps, initial=state.global_step, mininterval=1, disable=hidden
        )

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.update()

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        self.shown |= {name: logs[name] for name in ("loss", "reward", "eval_cider_d") if name in logs}
        self.bar.set_postfix(self.shown, refresh=False)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.close()
