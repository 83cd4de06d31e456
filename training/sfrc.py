"""Train SFRC: `accelerate launch training/sfrc.py --dataset D --output_dir O`. The flags are `rscap train`'s."""

import sys

from modeling_rscap.app.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", "sfrc", *sys.argv[1:]]))
