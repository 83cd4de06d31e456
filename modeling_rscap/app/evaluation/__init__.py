"""What `rscap score` and `rscap evaluate` are made of. Nothing here imports torch."""
