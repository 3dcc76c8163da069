"""From a source to its files' records, whichever format those are in."""
