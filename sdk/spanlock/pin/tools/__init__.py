"""Pinned tools: choosing the recorded step, and giving or raising its outcome."""
