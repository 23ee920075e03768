"""The CUDA kernels' work in plain PyTorch, for benchmark_gpu.py.

Each function takes a kernel's arguments as tensors, prepares what depends on their shapes alone, and returns the work.
That gives the arguments which the kernel would have written, by their position. None of it waits for the GPU.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from sightcheck.export.specimens import TREE_DEPTH
from sightcheck.kernels import moments, pictures, temperatures
from sightcheck.kernels.invariants import NO_CLASS

Work = Callable[[], dict[int, Any]]
GRID = pictures.GRID


def measure_pictures(images: Any, areas: Any, image_stats: Any) -> Work:
    """For whole areas with sides that the grid divides, which lets a reshape do the cutting."""
    frames, height, width = len(images), images.shape[1], images.shape[2] // 3

    def sampled(side: int, most: int) -> Any:
        within = torch.arange(0, side // GRID, (side // GRID - 1) // most + 1)
        return torch.arange(GRID)[:, None] * (side // GRID) + within

    rows = sampled(height, pictures.SAMPLED_ROWS)[:, None, :, None]
    columns = sampled(width, pictures.SAMPLED_COLUMNS)[None, :, None, :]
    steps = (0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)
    positions = [
        (rows + down).clip(0, height - 1) * width + (columns + across).clip(0, width - 1) for down, across in steps
    ]
    index = torch.stack(positions, -1).reshape(pictures.CELLS, -1, 5).cuda()
    laplacian = torch.tensor([-4.0, 1, 1, 1, 1]).double().cuda()
    roots = (torch.arange(pictures.CELLS).double() + 2).sqrt().cuda()

    def work() -> dict[int, Any]:
        totals = images.view(frames, GRID, height // GRID, GRID, -1).sum((2, 4), dtype=torch.int32)
        level = totals.flatten(1).double() / (765 * height * width / pictures.CELLS)
        grey = images.view(frames, -1, 3)[:, index].sum(-1, dtype=torch.float64) / 765
        variance, curvature = grey[..., 0].var(-1, correction=0), (grey @ laplacian).square().mean(-1)
        contrast = (level.var(1, correction=0) + variance.mean(1)).sqrt()
        flat = variance <= (pictures.FLAT_SPREAD * contrast[:, None]).square()
        summary = [
            level.mean(1),
            contrast,
            curvature.mean(1).sqrt(),
            (curvature + pictures.ONE_LEVEL**2).reciprocal().mean(1).rsqrt(),
            flat.mean(1, dtype=torch.float64),
            (grey[..., 0] > pictures.WHITE_LEVEL).mean((1, 2), dtype=torch.float64),
            (level + curvature) @ roots,
        ]
        return {2: torch.cat([torch.stack(summary, 1), level], 1)}

    return work


def map_frames(logits: Any, images: Any, taps: Any, table: Any, upsampling: Any, maps: Any) -> Work:
    frames, classes, height, width = logits.shape
    rows, columns = (
        ((2 * torch.arange(side) + 1) * whole // (2 * side)).cuda()
        for side, whole in zip((height, width), images.shape[1:3], strict=True)
    )
    weights, leaf = table.logit_weights.permute(3, 0, 1, 2).contiguous(), temperatures.IMAGE_LEAF
    every_class = torch.arange(classes).cuda()[:, None, None]

    def convolve(planes: Any, kernel: Any, bias: Any) -> Any:
        padded = functional.pad(planes, [temperatures.REACH] * 4, "reflect")
        return functional.conv2d(padded, kernel, bias, dilation=temperatures.DILATION)

    def temperature_map() -> Any:
        if not len(table.logit_weights):
            nearest = ((taps[:, None] - table.centres) * table.tap_weights).square().sum(2).argmin(1)
            return table.levels[nearest][:, None, None].expand(frames, height, width)
        planes = images[:, rows[:, None], columns].permute(0, 3, 1, 2).float()
        of_image = convolve(planes, table.image_weights[None], table.biases[leaf:])[:, 0]
        sums = convolve(logits, weights, table.biases[:leaf])
        gates = sums[:, 4:].sigmoid()
        pairs = torch.lerp(sums[:, 1:4:2], sums[:, 0:4:2], gates[:, :2])
        of_logits = torch.lerp(pairs[:, 1], pairs[:, 0], gates[:, 2])
        return torch.lerp(of_logits, of_image, gates[:, 3]).clip(temperatures.COLDEST, temperatures.HOTTEST)

    def work() -> dict[int, Any]:
        # Two maxima are faster than topk, and a masked sum is faster than atomic additions.
        heat, (top, best) = temperature_map(), logits.max(1)
        is_best = best[:, None] == every_class
        second = logits.masked_fill(is_best, -torch.inf).amax(1)
        confidence = (logits / heat[:, None]).softmax(1).amax(1)
        sums = torch.stack([is_best.sum((2, 3)), (is_best * confidence[:, None]).sum((2, 3))], 2)
        mask = functional.interpolate(logits, images.shape[1:3], mode="bilinear").argmax(1).byte()
        return {5: (best.byte(), top - second, heat, confidence, sums, mask)}

    return work


def check_samples(samples: Any, tree: Any, limits: Any, broken: Any) -> Work:
    rows = torch.arange(len(broken)).cuda()

    def work() -> dict[int, Any]:
        node = torch.zeros_like(rows)
        for _ in range(TREE_DEPTH):  # the specimen's leaves are all this deep
            node = tree.children[node, (samples.taps[rows, tree.feature[node]] > tree.threshold[node]).long()]
        claim, has_class = tree.claimed_class[node], samples.prediction >= 0
        brightness, sharpness = samples.image_stats[:, pictures.BRIGHTNESS], samples.image_stats[:, pictures.SHARPNESS]
        checks = [
            samples.prediction == NO_CLASS,
            has_class & ~samples.allowed[rows, samples.prediction],
            brightness != brightness.clip(limits.min_brightness, limits.max_brightness),
            sharpness != sharpness.clip(limits.min_sharpness, limits.max_sharpness),
            samples.frozen,
            has_class & (claim != NO_CLASS) & (claim != samples.prediction),
            has_class & (samples.probability < 0.5),
        ]
        samples.probability.masked_fill_(checks[0] | checks[1], 0)
        return {3: torch.stack(checks, 1)}

    return work


def slide_moments(rows: Any, slide: Any, ring: Any, products: Any) -> Work:
    """For a slide that does not wrap round the ring."""
    slots, leads = ring[: len(rows)], len(products)

    def work() -> dict[int, Any]:
        products.addmm_(slots[:, :leads].T, slots, alpha=-1)
        snapped = (rows.clip(-moments.LARGEST, moments.LARGEST) * moments.STEPS + 0.5).floor() / moments.STEPS
        slots.copy_(snapped.masked_fill_(~rows.isfinite().all(1, keepdim=True), 0))
        return {2: ring, 3: products.addmm_(slots[:, :leads].T, slots)}

    return work
