"""Train the detector of `sightcheck demo` on its scenes. It needs `pip install torch==2.13.0` beside sightcheck."""

import argparse
import io
from pathlib import Path

import cv2
import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from sightcheck.demo import data_files, scenes

SIDE, STRIDES, GREY = 128, (8, 16, 32), 114
SCENES, EPOCHS, BATCH = 8000, 10, 32


def block(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def grid() -> tuple[Tensor, Tensor]:
    """Each cell's centre [2, cells] and stride [cells], in pixels."""
    cells = torch.tensor([(x, y, s) for s in STRIDES for y in range(SIDE // s) for x in range(SIDE // s)]).T.float()
    return (cells[:2] + 0.5) * cells[2], cells[2]


class Detector(nn.Module):  # type: ignore[misc]
    """Gives [batch, 4 + classes, cells]: a box's centre and size in pixels, then each class's score."""

    def __init__(self) -> None:
        super().__init__()
        stem = nn.Sequential(block(3, 12, 2), block(12, 24, 2), block(24, 32, 2), block(32, 32))
        self.stages = nn.ModuleList([stem, nn.Sequential(block(32, 48, 2), block(48, 32)), block(32, 32, 2)])
        self.necks = nn.ModuleList([block(32, 32), block(32, 32), block(32, 32, kernel=1)])
        self.sides = nn.ModuleList([nn.Conv2d(32, 4, 1) for _ in STRIDES])
        self.scores = nn.ModuleList([nn.Conv2d(32, len(scenes.CLASSES), 1) for _ in STRIDES])
        for head in self.scores:
            nn.init.constant_(head.bias, -4)
        self.centres, self.strides = grid()

    def corners_and_logits(self, images: Tensor) -> tuple[Tensor, Tensor]:
        levels = [images := stage(images) for stage in self.stages]
        for index in (1, 0):
            levels[index] = levels[index] + functional.interpolate(levels[index + 1], scale_factor=2.0)
        levels = [neck(level) for neck, level in zip(self.necks, levels, strict=True)]
        sides, logits = (
            torch.cat([head(level).flatten(2) for head, level in zip(heads, levels, strict=True)], 2)
            for heads in (self.sides, self.scores)
        )
        reach = sides.sigmoid() * 40
        return torch.cat([self.centres - reach[:, :2], self.centres + reach[:, 2:]], 1), logits

    def forward(self, images: Tensor) -> Tensor:
        corners, logits = self.corners_and_logits(images)
        first, last = corners[:, :2], corners[:, 2:]
        return torch.cat([torch.cat([(first + last) / 2, last - first], 1), logits.sigmoid()], 1)


def training_set() -> tuple[Tensor, Tensor, Tensor]:
    """Letterboxed RGB images, and for each cell the box [4] and the class that it should find, or -1."""
    scale = SIDE / scenes.WIDTH
    height = round(scenes.HEIGHT * scale)
    top, (centres, strides) = (SIDE - height) // 2, grid()
    images = np.full((SCENES, SIDE, SIDE, 3), GREY, np.uint8)
    boxes, classes = torch.zeros(SCENES, 4, len(strides)), torch.full((SCENES, len(strides)), -1)
    for row, scene in enumerate(scenes.stills(SCENES, seed=1000, split=scenes.TRAINING_SPLIT)):
        images[row, top : top + height] = cv2.resize(scene.image, (SIDE, height))[..., ::-1]
        # A later item lies on top, and so takes the cells that two share.
        for box, label in zip(torch.tensor(scene.boxes * scale + (0, top, 0, top)), scene.classes, strict=True):
            offset = (centres - (box[:2, None] + box[2:, None]) / 2).abs()
            near = (offset <= (0.3 * (box[2:, None] - box[:2, None])).clamp(min=4)).all(0)
            boxes[row][:, near], classes[row][near] = box[:, None].float(), int(label)
    return torch.from_numpy(images).permute(0, 3, 1, 2), boxes, classes


def loss(corners: Tensor, logits: Tensor, boxes: Tensor, classes: Tensor) -> Tensor:
    """A cell's score is trained towards its box's IoU, as in YOLOv8."""
    owned = classes >= 0
    found, true = corners.transpose(1, 2)[owned], boxes.transpose(1, 2)[owned]
    shared = (torch.minimum(found[:, 2:], true[:, 2:]) - torch.maximum(found[:, :2], true[:, :2])).clamp(min=0).prod(1)
    overlap = shared / ((found[:, 2:] - found[:, :2]).prod(1) + (true[:, 2:] - true[:, :2]).prod(1) - shared)
    scores = torch.zeros_like(logits).transpose(1, 2)
    scores[(*owned.nonzero(as_tuple=True), classes[owned])] = overlap.detach()
    surprise = functional.binary_cross_entropy_with_logits(logits.transpose(1, 2), scores, reduction="sum")
    return (surprise + 3 * (1 - overlap).sum() + 0.02 * (found - true).abs().sum()) / owned.sum()


def train() -> Detector:
    images, boxes, classes = training_set()
    model, steps = Detector().to(memory_format=torch.channels_last), SCENES // BATCH
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=EPOCHS * steps, pct_start=0.15)
    for epoch in range(EPOCHS):
        total = 0.0
        for batch in torch.randperm(SCENES).view(steps, BATCH):
            shuffled = images[batch][:, torch.randperm(3)] / 255  # an item's colour says nothing of its class
            corners, logits = model.corners_and_logits(shuffled.contiguous(memory_format=torch.channels_last))
            optimiser.zero_grad()
            (error := loss(corners, logits, boxes[batch], classes[batch])).backward()
            optimiser.step()
            schedule.step()
            total += error.item()
        print(f"epoch {epoch + 1}: loss {total / steps:.3f}", flush=True)
    trained: Detector = model.eval()
    return trained


def save(model: Detector, path: Path) -> None:
    """With the names and the metadata that Ultralytics gives a detector."""
    buffer, example = io.BytesIO(), (torch.zeros(1, 3, SIDE, SIDE),)
    names = {"input_names": ["images"], "output_names": ["output0"]}
    torch.onnx.export(model, example, buffer, **names, opset_version=17, dynamo=False)
    proto = onnx.load_from_string(buffer.getvalue())
    proto.ir_version = 8  # older runtimes refuse later versions
    metadata = {"task": "detect", "stride": 32, "batch": 1, "imgsz": [SIDE, SIDE]}
    metadata["names"] = dict(enumerate(scenes.CLASSES))
    onnx.helper.set_model_props(proto, {key: str(value) for key, value in metadata.items()})
    onnx.checker.check_model(proto, full_check=True)
    onnx.save(proto, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=data_files.DETECTOR)
    out = parser.parse_args().out
    torch.manual_seed(0)
    torch.set_num_threads(1)  # the order of sums, and so the weights, would vary with the core count
    save(train(), out)


if __name__ == "__main__":
    main()
