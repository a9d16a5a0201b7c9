"""Compiles the kernels, for setup.py and for the tests. It is not installed."""
