"""The `spanlock` command: its flags in `commands`, and the work behind them here."""
