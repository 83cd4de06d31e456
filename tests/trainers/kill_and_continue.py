"""Run by test_resuming.py: the same command again and again, each launch ended by SIGKILL at the next named moment.

The launches are forks of this process, so that torch is imported once.
"""

import json
import multiprocessing
import os
import signal
import sys

from modeling_rscap.app.cli import main
from modeling_rscap.models.processing import CaptionProcessor
from modeling_rscap.trainers import run
from modeling_rscap.trainers.stage import StageTrainer


def die_after(owner, method, when):
    original = getattr(owner, method)

    def dying(self, *args, **kwargs):
        result = original(self, *args, **kwargs)
        if when(self, *args):
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, method, dying)


def launch(arguments, stage, method, step):
    if stage == "finish":
        die_after(CaptionProcessor, "save_pretrained", lambda _, folder: "checkpoint" not in str(folder))
    elif stage:
        die_after(StageTrainer, method, lambda trainer, *_: (trainer.stage, trainer.state.global_step) == (stage, step))
    sys.exit(main(arguments))


assert run.train
statuses = []
for moment in json.loads(sys.argv[1]):
    process = multiprocessing.get_context("fork").Process(target=launch, args=moment)
    process.start()
    process.join()
    statuses.append(process.exitcode)
print(json.dumps(statuses))
