"""Names a model file that is not ONNX, with the line that converts it."""

import shlex
from pathlib import Path

FROM_TENSORFLOW = "export it to ONNX with `python -m tf2onnx.convert {} --output model.onnx`"
COMPILED = "give the ONNX file that it was made from, or export the trained model to ONNX"
FORMATS = {
    (".pt", ".pth", ".ckpt", ".torchscript"): (
        "a PyTorch file",
        "export it to ONNX with `yolo export model={file} format=onnx` if it is from Ultralytics, or else with "
        '`torch.onnx.export(model.eval(), (torch.zeros(1, 3, 224, 224),), "model.onnx")`',
    ),
    (".tflite", ".lite"): ("a TensorFlow Lite model", FROM_TENSORFLOW.format("--tflite {file}")),
    ("saved_model.pb",): ("a TensorFlow SavedModel", FROM_TENSORFLOW.format("--saved-model {folder}")),
    (".pb",): ("a TensorFlow graph", FROM_TENSORFLOW.format("--graphdef {file} --inputs NAME:0 --outputs NAME:0")),
    (".keras", ".h5", ".hdf5"): (
        "a Keras model",
        'export it to ONNX with `keras.saving.load_model({text}).export("model.onnx", format="onnx")`',
    ),
    (".safetensors", "pytorch_model.bin"): (
        "a file of Hugging Face weights",
        "export it to ONNX with `optimum-cli export onnx --model {folder} --task TASK onnx`",
    ),
    (".pdmodel", ".pdiparams"): (
        "a PaddlePaddle model",
        "export it to ONNX with `paddle2onnx --model_dir {folder} --model_filename {stem}.pdmodel "
        "--params_filename {stem}.pdiparams --save_file model.onnx`",
    ),
    (".engine", ".plan", ".trt"): ("a TensorRT engine", COMPILED),
    (".xml",): ("an OpenVINO model", COMPILED),
    (".mlmodel", ".mlpackage"): ("a Core ML model", COMPILED),
    (".hef", ".rknn", ".blob", ".ort"): ("a model that is compiled for another runtime", COMPILED),
    (".weights", ".caffemodel"): ("a file of Darknet or Caffe weights", "export it to ONNX with a converter for those"),
    (".zip", ".tar", ".gz", ".tgz"): ("an archive", "unpack it, and give the ONNX file"),
}
FIRST_BYTES = {b"TFL3": ".tflite", b"\x89HDF": ".h5", b"/data.pkl": ".pt", b"PK\x03\x04": ".zip"}
"""For a file that was only renamed."""


def name_other_format(path: Path) -> str | None:
    """A refusal, for a file or folder that did not load as ONNX, if its kind is known."""
    if path.is_dir():
        files, start = [path, *sorted(path.iterdir())], b""
        if models := [file for file in files[1:] if file.suffix.lower() == ".onnx"]:
            return f"{path} is a folder: give the model in it, such as {models[0]}."
    elif path.is_file():
        with path.open("rb") as stream:
            files, start = [path], stream.read(200)
    else:
        return None
    if start.startswith(b"version https://git-lfs"):
        return f"{path} is only Git LFS's pointer to a model: fetch the model with `git lfs pull`."
    endings = [(file, file.name.lower()) for file in files] + [
        (path, to) for key, to in FIRST_BYTES.items() if key in start
    ]
    for file, ending in endings:
        for suffixes, (kind, remedy) in FORMATS.items():
            if ending.endswith(suffixes):
                places = {"file": str(file), "folder": str(file.parent), "stem": file.stem}
                line = remedy.format(text=repr(str(file)), **{key: shlex.quote(text) for key, text in places.items()})
                return f"{file} is {kind}, and sightcheck takes ONNX: {line}."
    return None
