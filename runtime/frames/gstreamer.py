"""Frames from the system's GStreamer, which reaches Jetson's cameras and decoder. OpenCV's wheels lack it.

The library is called in this process, so no shell reads a pipeline and no command line shows a password.
"""

import ctypes
import re
from collections.abc import Generator
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from functools import cache
from typing import Any

import cv2
import numpy as np

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.urls import parse_url, public_name
from sightcheck.runtime.frames.images import Image

NULL, PLAYING, FATAL_ERRORS, ERROR_MESSAGE = 1, 4, 1, 2
SINK = "video/x-raw,format=BGRx ! appsink name=sightcheck max-buffers=1 drop=true"
"""Jetson's converter gives no BGR. Rows of four bytes a pixel also have no padding."""


class _Error(ctypes.Structure):
    _fields_ = (("domain", ctypes.c_uint32), ("code", c_int), ("message", c_char_p))


_SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "gst_init": (None, c_void_p, c_void_p),
    "gst_element_factory_find": (c_void_p, c_char_p),
    "gst_parse_launch_full": (c_void_p, c_char_p, c_void_p, c_int, c_void_p),
    "gst_bin_get_by_name": (c_void_p, c_void_p, c_char_p),
    "gst_util_set_object_arg": (None, c_void_p, c_char_p, c_char_p),
    "gst_element_set_state": (c_int, c_void_p, c_int),
    "gst_element_get_bus": (c_void_p, c_void_p),
    "gst_bus_pop_filtered": (c_void_p, c_void_p, c_int),
    "gst_message_parse_error": (None, c_void_p, c_void_p, c_void_p),
    "gst_app_sink_try_pull_sample": (c_void_p, c_void_p, c_uint64),
    "gst_sample_get_caps": (c_void_p, c_void_p),
    "gst_sample_get_buffer": (c_void_p, c_void_p),
    "gst_caps_get_structure": (c_void_p, c_void_p, c_int),
    "gst_structure_get_int": (c_int, c_void_p, c_char_p, c_void_p),
    "gst_buffer_extract": (c_size_t, c_void_p, c_size_t, c_void_p, c_size_t),
    "gst_mini_object_unref": (None, c_void_p),
    "gst_object_unref": (None, c_void_p),
    "g_error_free": (None, c_void_p),
}


@cache
def _library() -> ctypes.CDLL:
    try:
        gst = ctypes.CDLL("libgstapp-1.0.so.0")  # it leads to the core's and GLib's functions too
    except OSError:
        raise SightcheckError(
            "GStreamer is not installed: run `apt install gstreamer1.0-plugins-base gstreamer1.0-plugins-good`."
        ) from None
    for name, (result, *arguments) in _SIGNATURES.items():
        getattr(gst, name).restype, getattr(gst, name).argtypes = result, arguments
    gst.gst_init(None, None)
    return gst


class Pipeline:
    """`spec` is `csi:N`, `gst:` and an RTSP URL, or `gst:` and a pipeline that ends in raw video."""

    def __init__(self, spec: str) -> None:
        self._gst, self._url = _library(), None
        self.may_decode = not spec.startswith("csi:")
        self.problem = ""
        """What GStreamer said when the frames last stopped."""
        kind, _, text = spec.partition(":")
        converter = "nvvidconv" if self._gst.gst_element_factory_find(b"nvvidconv") else "videoconvert"
        if kind == "csi":
            if not re.fullmatch("[0-9]{1,3}", text):
                raise SightcheckError("A Jetson camera is csi: and its number: write csi:0 for the first.")
            self.name, self._text = spec, f"nvarguscamerasrc sensor-id={text} ! nvvidconv ! {SINK} sync=false"
        elif re.match(r"\w+://", text):
            parts = parse_url(text, "rtsp")
            self.name, self._url = f"gst:{public_name(parts)}", parts.geturl()
            # decodebin takes the highest-ranked decoder, which on a Jetson is the hardware's.
            source = "rtspsrc name=camera protocols=tcp latency=0 ! application/x-rtp,media=video ! decodebin"
            self._text = f"{source} ! {converter} ! {SINK} sync=false"
        else:  # any property may be a password, so the name stops at the first element
            self.name = "gst:" + re.split(r"[^\w-]", text.strip())[0]
            self._text = f"{text} ! videoconvert ! {SINK}"
        self._gst.gst_object_unref(self._parse())

    def images(self, timeout: float) -> Generator[Image | None, None, None]:
        """Plays until the stream ends, fails, or gives nothing for `timeout` seconds."""
        gst, pipeline = self._gst, self._parse()
        sink, bus = gst.gst_bin_get_by_name(pipeline, b"sightcheck"), gst.gst_element_get_bus(pipeline)
        try:
            if self._url:  # set as a value, so that it is never read as part of the pipeline
                camera = gst.gst_bin_get_by_name(pipeline, b"camera")
                gst.gst_util_set_object_arg(camera, b"location", self._url.encode())
                gst.gst_object_unref(camera)
            gst.gst_element_set_state(pipeline, PLAYING)
            while sample := gst.gst_app_sink_try_pull_sample(sink, round(timeout * 1e9)):
                image = self._copy(sample)
                gst.gst_mini_object_unref(sample)
                self._read_messages(bus)
                yield image
            self._read_messages(bus)
        finally:
            gst.gst_element_set_state(pipeline, NULL)
            for part in sink, bus, pipeline:
                gst.gst_object_unref(part)

    def _parse(self) -> int:
        error = POINTER(_Error)()
        pipeline = self._gst.gst_parse_launch_full(
            self._text.encode(errors="replace"), None, FATAL_ERRORS, byref(error)
        )
        if error:
            raise SightcheckError(
                f"GStreamer cannot build {self.name} ({self._message_of(error)}): install that element's plugin, "
                "or correct the pipeline, which must end in raw video and have no sink."
            )
        return int(pipeline)

    def _copy(self, sample: int) -> Image | None:
        gst, height, width = self._gst, c_int(), c_int()
        shape = gst.gst_caps_get_structure(gst.gst_sample_get_caps(sample), 0)
        for name, side in (b"height", height), (b"width", width):
            gst.gst_structure_get_int(shape, name, byref(side))
        pixels = np.empty((height.value, width.value, 4), np.uint8)
        copied = gst.gst_buffer_extract(gst.gst_sample_get_buffer(sample), 0, pixels.ctypes.data, pixels.nbytes)
        return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGRA2BGR)) if 0 < copied == pixels.nbytes else None

    def _read_messages(self, bus: int) -> None:
        """This also discards the other messages, which would pile up."""
        self.problem = ""
        while message := self._gst.gst_bus_pop_filtered(bus, ERROR_MESSAGE):
            self._gst.gst_message_parse_error(message, byref(error := POINTER(_Error)()), None)
            self._gst.gst_mini_object_unref(message)
            text = self._message_of(error)
            self.problem = self.problem or text

    def _message_of(self, error: Any) -> str:
        """Without the URLs and property values that it quotes."""
        text = error.contents.message.decode(errors="replace")
        self._gst.g_error_free(error)
        return re.sub(r'\w+://[^\s"]*|(?<= to )".*"', "...", " ".join(text.split()).rstrip("."))
