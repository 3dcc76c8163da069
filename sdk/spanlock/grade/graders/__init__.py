"""What grades a run, and running it so that it can harm no other result."""
