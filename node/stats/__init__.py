"""Summaries of numeric fields: the answers of `stats`, and the rows of a rollup."""
