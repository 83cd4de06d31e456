"""Every experiment on the results page, the quickest groups first."""

from dataclasses import dataclass
from itertools import product

# name: (folder, protocol)
DATASETS = {
    "ucm": ("UCM_captions", "official"),
    "sydney": ("Sydney_captions", "official"),
    "rsicd-random": ("RSICD", "random"),
    "rsicd-official": ("RSICD", "official"),
}
SMALL = ("ucm", "sydney")
UCM_TRAINING_IMAGES = 1680
FEW_SHOT_IMAGES = (20, 50, 100, 200, 500)

RESNET = "--backbone microsoft/resnet-50"
# What two cores allow: less patience where an epoch is long, and a brief pre-training on small views.
PATIENCE = {"ucm": 5, "sydney": 10, "rsicd-random": 2, "rsicd-official": 2}
PRETRAINING_EPOCHS = {"ucm": 2, "sydney": 6, "rsicd-random": 1, "rsicd-official": 1}
PMM_VARIANTS = {
    "UpDown": "--grid_size 14 --memory_slots 0",
    "UpDown + PMM": "--grid_size 14",
    "UpDown + DF": "--memory_slots 0",
    "UpDown + DF + PMM": "",
}
PMM_WIDTHS = {"memory 128 wide": "--memory_size 128", "memory 256 wide": "--memory_size 256"}
# So brief a pre-training lowers the validation score before SCST, so the other parts are tested without it.
SFRC_VARIANTS = {
    "SFRC": "--pretrain_view_size 64 --pretrain_epochs {epochs}",
    "No SSL": "--no-pretrain",
    "No SE and SD": "--no-pretrain --no-self_ensemble --no-self_distillation",
    "No SC": "--no-pretrain --no-scst",
    "60%": "--no-pretrain --train_fraction 0.6",
    "80%": "--no-pretrain --train_fraction 0.8",
}


@dataclass(frozen=True)
class Experiment:
    recipe: str
    method: str
    dataset: str
    variant: str = ""
    flags: str = ""
    seed: int = 0

    @property
    def name(self) -> str:
        variant = "-".join(self.variant.lower().replace("+", " ").replace("%", " percent").split())
        return ".".join(filter(None, (self.recipe, self.method, self.dataset, variant, str(self.seed))))


def _recipe(recipe: str) -> list[Experiment]:
    return [
        Experiment(recipe, method, dataset, seed=seed)
        for dataset, method in product(DATASETS, ("pmm", "sfrc"))
        for seed in range(3 if dataset in SMALL else 1)
    ]


def _few_shot() -> list[Experiment]:
    # One validation, at the end: someone with 20 captioned images has no 210 more to choose a checkpoint by.
    flags = "--validation_steps 100000 --train_fraction"
    return [
        Experiment("fast", "pmm", "ucm", f"{images} images", f"{flags} {images / UCM_TRAINING_IMAGES}")
        for images in FEW_SHOT_IMAGES
    ]


def _paper(method: str, datasets: tuple[str, ...], variants: dict[str, str]) -> list[Experiment]:
    def flags(dataset: str, own: str) -> str:
        return f"{RESNET} --patience {PATIENCE[dataset]} {own.format(epochs=PRETRAINING_EPOCHS[dataset])}".strip()

    return [
        Experiment("paper", method, dataset, variant, flags(dataset, own))
        for dataset, (variant, own) in product(datasets, variants.items())
    ]


GRID = [
    *_few_shot(),
    *_recipe("fast"),
    *_recipe("best"),
    *_paper("pmm", SMALL, PMM_VARIANTS),
    *_paper("pmm", ("ucm",), {"NTM update": "--memory_update ntm"}),
    *_paper("pmm", ("rsicd-random",), {name: PMM_VARIANTS[name] for name in PMM_VARIANTS if "DF" in name} | PMM_WIDTHS),
    *_paper("sfrc", SMALL, SFRC_VARIANTS),
    *_paper("sfrc", ("rsicd-random", "rsicd-official"), {"SFRC": SFRC_VARIANTS["SFRC"]}),
]
