# The best captions that we can give within minutes on a laptop.
backbone: facebook/dinov2-small
image_size: 168
grid_size: 4
feature_layers: 4
standardize_features: true
feature_dropout: 0.3
embedding_size: 256
hidden_size: 256
attention_size: 128
memory_size: 128
min_word_count: 1
epochs: 12
min_steps: 300
validation_steps: 150
num_beams: 10
consensus_temperature: 2
learning_rate: 2.0e-3
schedule: cosine
max_grad_norm: 1.0
patience: 0
self_ensemble: true

sfrc:
  epochs: 24
