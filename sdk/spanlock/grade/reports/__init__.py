"""The one report of an operation, and its formats."""
