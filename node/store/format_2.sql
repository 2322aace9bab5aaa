-- The step from format 1 to format 2. It rewrites no row, so a home of any size opens at once.

ALTER TABLE schemas RENAME COLUMN marking TO expiry_spec;
ALTER TABLE schemas RENAME COLUMN marked TO is_indexed;
ALTER TABLE rows RENAME COLUMN doubt TO undated;
ALTER TABLE partitions RENAME COLUMN doubts TO undated;
ALTER TABLE classes RENAME COLUMN doubts TO undated;
ALTER TABLE chunk_files RENAME COLUMN loose TO orphaned;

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
