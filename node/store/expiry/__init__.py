"""Which rows have expired, which are over a cap, and what a change of policy would do."""
