"""The kernels again, in plain Python and NumPy, behind the same signatures as the extension."""
