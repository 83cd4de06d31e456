# `fast` with a larger encoder, SCST and a wider search, for those who can wait.
base: fast
backbone: facebook/dinov2-base
image_size: 224
min_steps: 600
validation_steps: 300
num_beams: 24
consensus_length_spread: 6
scst: true
scst_epochs: 4
scst_learning_rate: 1.0e-4
