"""Each module has CASES: functions, by name, that measure something and yield its rows of the table."""
