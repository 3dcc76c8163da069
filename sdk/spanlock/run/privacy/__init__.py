"""Taking secrets out of a run, and putting fingerprints in place of its content."""
