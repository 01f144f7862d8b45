"""Benchmarks of speed and of ranking quality. `python -m benchmarks --help` says how to run them."""
