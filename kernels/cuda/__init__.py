"""CUDA forms of the kernels of the same names. They call the same arithmetic as the CPU forms."""
