"""The server behind `rscap serve`."""
