"""Each command's flags and help. It imports its work only when it runs, so help is quick."""
