# /// script
# requires-python = ">=3.11"
# dependencies = ["numpy>=2", "onnx>=1.17", "torch==2.13.0"]
# ///
"""Remake the model and images of `sightcheck demo` from Fashion-MNIST (`apt install dataset-fashion-mnist`)."""

import argparse
import gzip
import io
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import nn

Bytes = NDArray[np.uint8]

CLASSES = ("t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle-boot")
CALIBRATION, STREAM = 1500, 2500
EPOCHS, BATCH = 5, 128
CREDITS = """\
# Credits

The images and labels in `images.npz` come from the test split of
[Fashion-MNIST](https://github.com/zalandoresearch/fashion-mnist), by Han Xiao, Kashif Rasul and Roland Vollgraf of
Zalando Research. `model.onnx` was trained on its training split, and `detector.onnx` on scenes made from
`images.npz`. `scripts/make_demo_data.py` and `scripts/make_demo_detector.py` write this folder.

Fashion-MNIST is under the MIT licence:

"""
LICENCE = """\
Copyright (c) 2017 Zalando SE, https://tech.zalando.com

Permission is hereby granted, free of charge, to any person obtaining a copy of this software and associated
documentation files (the "Software"), to deal in the Software without restriction, including without limitation the
rights to use, copy, modify, merge, publish, distribute, sublicense, and/or sell copies of the Software, and to permit
persons to whom the Software is furnished to do so, subject to the following conditions:

The above copyright notice and this permission notice shall be included in all copies or substantial portions of the
Software.

THE SOFTWARE IS PROVIDED "AS IS", WITHOUT WARRANTY OF ANY KIND, EXPRESS OR IMPLIED, INCLUDING BUT NOT LIMITED TO THE
WARRANTIES OF MERCHANTABILITY, FITNESS FOR A PARTICULAR PURPOSE AND NONINFRINGEMENT. IN NO EVENT SHALL THE AUTHORS OR
COPYRIGHT HOLDERS BE LIABLE FOR ANY CLAIM, DAMAGES OR OTHER LIABILITY, WHETHER IN AN ACTION OF CONTRACT, TORT OR
OTHERWISE, ARISING FROM, OUT OF OR IN CONNECTION WITH THE SOFTWARE OR THE USE OR OTHER DEALINGS IN THE SOFTWARE.
"""


def read_split(folder: Path, split: str) -> tuple[Bytes, Bytes]:
    def read(name: str, header_bytes: int) -> Bytes:
        data = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header_bytes)

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)


def as_input(images: Bytes) -> torch.Tensor:
    # Three channels, because the runtime feeds every model RGB frames.
    return (torch.tensor(images) / 255).unsqueeze(1).expand(-1, 3, -1, -1)


def network() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs, stride in ((3, 16, 1), (16, 32, 2), (32, 32, 1), (32, 64, 2), (64, 64, 1)):
        layers += [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, len(CLASSES)))


def train(images: Bytes, labels: Bytes) -> nn.Module:
    model = network().to(memory_format=torch.channels_last)  # the faster layout on a CPU
    steps = len(images) // BATCH
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=EPOCHS * steps)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images))[: steps * BATCH].view(steps, BATCH).numpy():
            logits = model(as_input(images[batch]).contiguous(memory_format=torch.channels_last))
            optimiser.zero_grad()
            nn.functional.cross_entropy(logits, torch.tensor(labels[batch]).long()).backward()
            optimiser.step()
            schedule.step()
    return model.eval()


def save_model(model: nn.Module, path: Path) -> None:
    buffer = io.BytesIO()
    torch.onnx.export(
        model,
        (torch.zeros(1, 3, 28, 28),),
        buffer,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
        dynamo=False,  # the newer exporter starts at opset 18 and records source paths
    )
    proto = onnx.load_from_string(buffer.getvalue())
    proto.ir_version = 8  # older runtimes refuse later versions
    onnx.checker.check_model(proto, full_check=True)
    onnx.save(proto, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--out", type=Path, default=Path(__file__).resolve().parents[1] / "sightcheck/demo/data")
    args = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)  # the order of sums, and so the weights, would vary with the core count
    model = train(*read_split(args.data, "train"))
    images, labels = read_split(args.data, "t10k")
    arrays: dict[str, Bytes] = {}
    for name, part in (("calibration", slice(CALIBRATION)), ("stream", slice(CALIBRATION, CALIBRATION + STREAM))):
        arrays |= {f"{name}_images": images[part], f"{name}_labels": labels[part]}
        with torch.no_grad():
            predicted = model(as_input(images[part])).argmax(1).numpy()
        print(f"{name} accuracy: {np.mean(predicted == labels[part]):.1%}")

    args.out.mkdir(parents=True, exist_ok=True)
    save_model(model, args.out / "model.onnx")
    np.savez_compressed(args.out / "images.npz", allow_pickle=False, **arrays)
    (args.out / "classes.txt").write_text("\n".join(CLASSES) + "\n")
    (args.out / "CREDITS.md").write_text(CREDITS + LICENCE)


if __name__ == "__main__":
    main()
