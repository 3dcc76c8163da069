"""A pinned model: reading a request, and choosing the recorded answer."""
