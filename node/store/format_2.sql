-- The step from format 1 to format 2. It rewrites no row, so a home of any size opens at once.

ALTER TABLE schemas RENAME COLUMN marking TO expiry_spec;
ALTER TABLE schemas RENAME COLUMN marked TO is_indexed;
ALTER TABLE rows RENAME COLUMN doubt TO undated;
ALTER TABLE partitions RENAME COLUMN doubts TO undated;
ALTER TABLE classes RENAME COLUMN doubts TO undated;
ALTER TABLE chunk_files RENAME COLUMN loose TO orphaned;

-- Packed rows. Bodies have a table of their own, so that counting and choosing rows reads none of them.
CREATE TABLE blocks (
    part INTEGER, last_at INTEGER, last_rest BLOB, first_at INTEGER NOT NULL, first_rest BLOB NOT NULL,
    rows INTEGER NOT NULL,
    bytes INTEGER NOT NULL,  -- the size of those rows
    stored INTEGER NOT NULL,  -- the size of the body
    id INTEGER NOT NULL,
    PRIMARY KEY (part, last_at, last_rest)
) WITHOUT ROWID;
-- An id is never given out twice, so nothing that still names an erased block can reach a live one.
CREATE TABLE block_bodies (id INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB NOT NULL);
-- The bodies of blocks that the sweep has erased, and is about to overwrite. See rows/shredding.py.
CREATE TABLE erased_bodies (
    schema INTEGER, first INTEGER, last INTEGER NOT NULL, body_bytes INTEGER NOT NULL, PRIMARY KEY (schema, first)
) WITHOUT ROWID;

-- New rows, a request at a time, before they are filed in their partitions. See rows/inbox.py.
CREATE TABLE inbox (
    id INTEGER PRIMARY KEY,  -- from 1, with no gaps, since the table is only ever cleared whole
    token INTEGER NOT NULL,  -- random, to tell whether a decoded copy is of this very delivery
    schema INTEGER NOT NULL, at INTEGER NOT NULL, rows INTEGER NOT NULL,
    body BLOB NOT NULL
);

-- No partition's id is given out twice, since the inbox may still name one that has gone.
INSERT INTO meta SELECT 'last_partition', coalesce(max(id), 0) FROM partitions;

ALTER TABLE partitions ADD COLUMN disk INTEGER NOT NULL DEFAULT 0;  -- about how much space its rows take
ALTER TABLE partitions ADD COLUMN packed INTEGER NOT NULL DEFAULT 0;  -- its rows that are in blocks
ALTER TABLE partitions ADD COLUMN packable INTEGER NOT NULL DEFAULT 0;  -- about how many plain ones could be
ALTER TABLE partitions ADD COLUMN pack_from INTEGER NOT NULL DEFAULT 0;  -- none of those has a lesser `at`
ALTER TABLE partitions ADD COLUMN oversize INTEGER NOT NULL DEFAULT 0;  -- it may have a row over the byte cap
CREATE INDEX partitions_to_pack ON partitions (id) WHERE packable >= 16;
CREATE INDEX partitions_oversize ON partitions (schema, class) WHERE oversize;

-- `ranked`, `bytes` and `recent` now count only the rows within these edges; 0 is no edge. See expiry/caps.py.
ALTER TABLE partitions ADD COLUMN live_from INTEGER NOT NULL DEFAULT 0;
ALTER TABLE partitions ADD COLUMN deadline_from INTEGER NOT NULL DEFAULT 0;
ALTER TABLE partitions ADD COLUMN live_below INTEGER NOT NULL DEFAULT 0;
ALTER TABLE partitions ADD COLUMN recent_below INTEGER NOT NULL DEFAULT 0;
CREATE INDEX partitions_by_live_from ON partitions (schema, class, live_from) WHERE live_from > 0;
CREATE INDEX partitions_by_deadline_from ON partitions (schema, class, deadline_from) WHERE deadline_from > 0;
CREATE INDEX partitions_by_live_below ON partitions (schema, class, live_below) WHERE live_below > 0;
CREATE INDEX partitions_by_recent_below ON partitions (schema, class, recent_below) WHERE recent_below > 0;

DROP TRIGGER partition_reclassed;
ALTER TABLE classes DROP COLUMN ranked;
ALTER TABLE classes ADD COLUMN disk INTEGER NOT NULL DEFAULT 0;

-- The new counters are filled in the background. Until then a schema is read and written, but not swept.
ALTER TABLE schemas ADD COLUMN is_counted INTEGER NOT NULL DEFAULT 1;
UPDATE schemas SET is_counted = 0 WHERE NOT is_indexed OR id IN (SELECT schema FROM classes WHERE rows);

-- Truncates, drops and deletes that are under way, and the rows written since each began, which it must leave.
ALTER TABLE schemas ADD COLUMN erasing INTEGER NOT NULL DEFAULT 0;
CREATE TABLE erasings (id INTEGER PRIMARY KEY AUTOINCREMENT, schema INTEGER NOT NULL, state TEXT NOT NULL);
CREATE TABLE spared (
    erasing INTEGER, hash TEXT, at INTEGER, rest BLOB, PRIMARY KEY (erasing, hash, at, rest)
) WITHOUT ROWID;

-- A chunk file counts as the space that it takes, which is whole blocks of 4,096 bytes.
DROP TRIGGER chunk_file_added;
DROP TRIGGER chunk_file_removed;
CREATE TRIGGER chunk_file_added AFTER INSERT ON chunk_files
    BEGIN UPDATE meta SET value = value + (new.bytes + 4095) / 4096 * 4096 WHERE name = 'chunk_bytes'; END;
CREATE TRIGGER chunk_file_removed AFTER DELETE ON chunk_files
    BEGIN UPDATE meta SET value = value - (old.bytes + 4095) / 4096 * 4096 WHERE name = 'chunk_bytes'; END;
UPDATE meta SET value = (SELECT coalesce(sum((bytes + 4095) / 4096 * 4096), 0) FROM chunk_files)
    WHERE name = 'chunk_bytes';

-- The times of the rows that a schema has sent to each archive.
CREATE TABLE archives (
    schema INTEGER, destination TEXT, first_at INTEGER NOT NULL, last_at INTEGER NOT NULL,
    PRIMARY KEY (schema, destination)
) WITHOUT ROWID;
-- A row's digest is here from before its file is published until the row is erased, so that it is archived once.
CREATE TABLE archive_receipts (
    id INTEGER PRIMARY KEY, schema INTEGER NOT NULL, destination TEXT NOT NULL,
    folder TEXT NOT NULL, name TEXT NOT NULL, due_at INTEGER NOT NULL, digests BLOB NOT NULL
);
CREATE TRIGGER archived_schema_dropped AFTER DELETE ON schemas BEGIN
    DELETE FROM archives WHERE schema = old.id;
    DELETE FROM archive_receipts WHERE schema = old.id;
END;
