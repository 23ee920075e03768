"""Holds TensorRT's stand-in against the real bindings, which `.ci/platforms` makes importable.

The tests run all of the backend on the stand-in, so it calls no name that is not checked here.
"""

import inspect
import re

import tensorrt_bindings
import tensorrt_stand_in


def accepts(real, method) -> bool:
    """By the signatures with which pybind11 begins a docstring."""
    given, wants_bool = len(inspect.signature(method).parameters), method.__annotations__.get("return") is bool
    for parameters, result in re.findall(rf"{method.__name__}\((self.*)\) -> (\S+)", real.__doc__):
        named = len(re.findall(r"(?:^|, )\w+: ", parameters))
        if named - parameters.count(" = ") <= given <= named and (result == "bool" or not wants_bool):
            return True
    return False


def mismatches():
    for title, stand_in in inspect.getmembers(tensorrt_stand_in, inspect.isclass):
        if stand_in.__module__ == tensorrt_stand_in.__name__:
            members = getattr(stand_in, "__members__", vars(stand_in))
            for name in (name for name in members if not name.startswith("_")):
                real = getattr(getattr(tensorrt_bindings, title, None), name, None)
                if real is None or (inspect.isfunction(members[name]) and not accepts(real, members[name])):
                    yield f"{title}.{name}"


if __name__ == "__main__":
    if wrong := list(mismatches()):
        raise SystemExit(f"TensorRT {tensorrt_bindings.__version__} lacks, or declares otherwise: {', '.join(wrong)}")
    print(f"TensorRT {tensorrt_bindings.__version__} has every name that we call.")
