"""Run by test_distributed.py under `accelerate launch`: several runs in one real group of two processes."""

import json
import sys
from pathlib import Path

import torch
from accelerate import PartialState

from modeling_rscap.app.cli import main
from modeling_rscap.trainers.self_supervision import local_loss, pool_rows

processes = PartialState(cpu=True)
assert processes.num_processes == 2
PartialState.destroy_process_group = lambda _: None  # the runs share the group

# Three images, two on the first process: the gradient must be that of one process holding them all.
torch.manual_seed(0)
anchors, candidates = torch.randn(3, 4), torch.randn(3, 4, requires_grad=True)
rows = torch.arange(3)[processes.process_index :: 2]
together = local_loss(anchors, candidates, torch.arange(3), 0.2).sum()
shared = local_loss(anchors[rows], pool_rows(candidates[None, rows], rows, 3)[0], rows, 0.2).sum()
torch.testing.assert_close(*(torch.autograd.grad(loss, candidates)[0][rows] for loss in (shared, together)))

for command in json.loads(Path(sys.argv[1]).read_text()):
    assert main(command) == 0
