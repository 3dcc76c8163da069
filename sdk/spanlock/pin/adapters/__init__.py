"""One module per library that a replay patches, mostly where it calls a tool."""
