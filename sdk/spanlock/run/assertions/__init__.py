"""The assertions that a run keeps, and holding a run to them."""
