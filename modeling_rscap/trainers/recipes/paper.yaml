# The papers as printed. docs/sfrc.md and docs/pmm.md give our reading of what they leave open.
backbone: microsoft/resnet-101
min_word_count: 5

sfrc:
  image_size: 224
  grid_size: 1
  pretrain: true
  learning_rate: 2.5e-4
  weight_decay: 5.0e-4
  self_ensemble: true
  self_distillation: true
  scst: true

pmm:
  learning_rate: 5.0e-4
