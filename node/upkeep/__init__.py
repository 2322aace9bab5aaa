"""The self-check and its chores: health samples, trends and chunk files."""
