"""`python -m modeling_rscap.bundled MODEL EVALUATION...` makes a trained model the bundled one."""

import argparse
import json
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from safetensors.torch import save_file

from .. import bundled
from ..data.features import weights_digest
from ..errors import InputError
from ..hub.credits import PUBLIC_DATASETS
from ..hub.results import read_evaluations
from ..loading import load_model, quieten_transformers

MAX_BYTES = 30_000_000


def pack(
    source: Path, evaluations: Sequence[Path] = (), backbone: str | None = None, notes: Sequence[str] = ()
) -> None:
    """The bundle in place is replaced only by one that has loaded, with every tensor equal to the source's."""
    model, processor = load_model(source)
    model.config.backbone_name = backbone = backbone or model.config.backbone_name
    if not backbone:
        raise InputError(f"{source} does not record its backbone's name on the Hub; give it with --backbone")
    record = {
        "backbone": backbone,
        "backbone_digest": weights_digest(model.backbone),
        "weights_digest": weights_digest(model),
        "datasets": [dataset.title for dataset in PUBLIC_DATASETS],
        "evaluations": read_evaluations(evaluations, model),
        "notes": notes,
    }
    with TemporaryDirectory() as location:
        draft = Path(location)
        own = {name: tensor for name, tensor in model.state_dict().items() if not name.startswith("backbone.")}
        save_file(own, draft / bundled.WEIGHTS)
        if (size := (draft / bundled.WEIGHTS).stat().st_size) > MAX_BYTES:
            raise InputError(f"the decoder takes {size / 1e6:.1f} MB, over the limit of {MAX_BYTES / 1e6:g} MB")
        model.config.vision_config.name_or_path = ""
        for part in (model.config, model.generation_config, processor):
            part.save_pretrained(draft)
        for code in draft.glob("*.py"):  # the package has it
            code.unlink()
        (draft / bundled.RECORD).write_text(json.dumps(record, indent=1) + "\n")
        if weights_digest(bundled.load_bundled(draft)[0]) != record["weights_digest"]:
            raise InputError(f"the packed model does not load with the weights of {source}")
        shutil.rmtree(bundled.FOLDER, ignore_errors=True)
        bundled.FOLDER.mkdir()
        for file in draft.iterdir():
            shutil.copyfile(file, bundled.FOLDER / file.name)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m modeling_rscap.bundled", description=__doc__)
    parser.add_argument("model", type=Path, help="trained on the three datasets' training splits, its backbone frozen")
    parser.add_argument("evaluations", nargs="*", type=Path, help="output folders of `rscap evaluate`, for its card")
    parser.add_argument("--backbone", help="its name on the Hub (default: the one that training recorded)")
    parser.add_argument("--note", action="append", default=[], help="a paragraph to show under the card's scores")
    arguments = parser.parse_args(argv)
    quieten_transformers()
    try:
        pack(arguments.model, arguments.evaluations, arguments.backbone, arguments.note)
    except InputError as error:
        sys.exit(f"error: {error}")
    print(bundled.FOLDER)


if __name__ == "__main__":
    main()
