"""Numba kernels for the CPU and CUDA."""
