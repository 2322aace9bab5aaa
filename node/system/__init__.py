"""The machine: clocks, files, the home, the environment and the log."""
