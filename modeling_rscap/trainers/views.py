"""The augmented views and local slices that pre-training compares (SFRC, sections 3.1 and 4.3)."""

import torch
from torch import Tensor
from torchvision.transforms import v2

SLICE_CELLS = (5, 7)


def augmentation(size: int) -> v2.Transform:
    """8-bit [3, height, width] -> 8-bit [3, size, size]. Strengths that the paper leaves out are BYOL's."""
    return v2.Compose(
        [
            v2.RandomResizedCrop(size, scale=(0.2, 1.0)),
            v2.RandomHorizontalFlip(0.5),
            v2.RandomVerticalFlip(0.5),
            v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            v2.RandomGrayscale(0.5),
            v2.RandomApply([v2.GaussianBlur(size // 20 * 2 + 1, sigma=(0.1, 2.0))], 0.2),
            v2.RandomErasing(0.5, scale=(0.02, 0.15), value=128),  # Cutout
        ]
    )


def local_slice(view: Tensor, cells: int, grid: int) -> Tensor:
    """A random square of `cells` x `cells` from a `grid` x `grid` over the view, resized back to the view's size."""
    size = view.shape[-1]
    top, left = (torch.randint(grid - cells + 1, (2,)) * size // grid).tolist()
    side = max(1, cells * size // grid)
    return v2.functional.resized_crop(view, top, left, side, side, [size, size])


def draw_views(image: Tensor, augment: v2.Transform, grid: int | None) -> Tensor:
    """[views, 3, size, size]: m and n, then (given a grid) the slices m5, n5, m7 and n7."""
    views = [augment(image), augment(image)]
    slices = [local_slice(view, cells, grid) for cells in SLICE_CELLS for view in views] if grid else []
    return torch.stack(views + slices)
