"""Whether a local model gives the same tokens on other hardware. docs/scope.md says how to run it.

With `pip install '.[hardware]'`, `python -m benchmarks.hardware record` and `compare` do the steps
of `scripts/hardware` separately.
"""
