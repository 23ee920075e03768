"""All the CUDA forms in one place, to stand in for their CPU forms."""

from sightcheck.kernels.cuda.boxes import find_boxes
from sightcheck.kernels.cuda.invariants import check_samples
from sightcheck.kernels.cuda.maps import map_frames
from sightcheck.kernels.cuda.moments import slide_moments
from sightcheck.kernels.cuda.pictures import measure_pictures

__all__ = ["check_samples", "find_boxes", "map_frames", "measure_pictures", "slide_moments"]
