# `fast` with smaller images and fewer epochs: about half the time to train and to caption, for a lower score.
base: fast
image_size: 112
epochs: 6
validation_steps: 300
num_beams: 5

sfrc:
  epochs: 12
