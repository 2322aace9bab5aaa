"""SQLite itself: connections, locks, the WAL, disk space, migrations and snapshots."""
