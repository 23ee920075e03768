"""`doctor`: checks an install, and its backends and kernels against the CPU."""
