-- Times are microseconds since 1970. docs/architecture.md explains the layout.

CREATE TABLE meta (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO meta VALUES ('generation', 0), ('chunk_bytes', 0), ('user_hash', json_quote(lower(hex(randomblob(16)))));

CREATE TABLE schemas (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    label TEXT NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    descriptive_name TEXT NOT NULL,
    info TEXT NOT NULL,
    marking TEXT NOT NULL,  -- how the marks in rows and partitions are derived
    marked INTEGER NOT NULL DEFAULT 1,  -- 0 while they are being derived again
    own_lifetimes INTEGER NOT NULL DEFAULT 0,
    has_chunks INTEGER NOT NULL DEFAULT 0,
    paused INTEGER NOT NULL DEFAULT 0,
    proposal TEXT,
    proposal_open INTEGER NOT NULL DEFAULT 0,
    UNIQUE (owner, descriptive_name)
);

CREATE TABLE schema_names (
    name TEXT, schema INTEGER, exact INTEGER NOT NULL, PRIMARY KEY (name, schema)
) WITHOUT ROWID;

CREATE TABLE policies (schema INTEGER PRIMARY KEY, settings TEXT NOT NULL, set_at INTEGER NOT NULL);

CREATE TABLE pins (
    schema INTEGER,
    scope TEXT CHECK (scope IN ('schema', 'partition', 'row')),
    hash TEXT,
    key TEXT,
    reason TEXT,
    at INTEGER NOT NULL,
    PRIMARY KEY (schema, scope, hash, key)
) WITHOUT ROWID;

-- Each connection caches the catalog, and drops its cache when the generation moves.
CREATE TRIGGER schema_added AFTER INSERT ON schemas
    BEGIN UPDATE meta SET value = value + 1 WHERE name = 'generation'; END;
CREATE TRIGGER schema_changed AFTER UPDATE ON schemas
    BEGIN UPDATE meta SET value = value + 1 WHERE name = 'generation'; END;
CREATE TRIGGER schema_dropped AFTER DELETE ON schemas
    BEGIN UPDATE meta SET value = value + 1 WHERE name = 'generation'; END;
CREATE TRIGGER policy_added AFTER INSERT ON policies
    BEGIN UPDATE meta SET value = value + 1 WHERE name = 'generation'; END;
CREATE TRIGGER policy_changed AFTER UPDATE ON policies
    BEGIN UPDATE meta SET value = value + 1 WHERE name = 'generation'; END;
CREATE TRIGGER policy_cleared AFTER DELETE ON policies
    BEGIN UPDATE meta SET value = value + 1 WHERE name = 'generation'; END;
CREATE TRIGGER pin_added AFTER INSERT ON pins
    BEGIN UPDATE meta SET value = value + 1 WHERE name = 'generation'; END;
CREATE TRIGGER pin_removed AFTER DELETE ON pins
    BEGIN UPDATE meta SET value = value + 1 WHERE name = 'generation'; END;

CREATE TABLE shapes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, schema INTEGER NOT NULL, layout TEXT NOT NULL, UNIQUE (schema, layout)
);

CREATE TABLE rows (
    part INTEGER,
    at INTEGER,  -- (at, rest) is the key within the partition
    rest BLOB,
    exempt INTEGER NOT NULL,  -- 1: the key holds no time; 2: pinned
    stamp INTEGER,  -- where age counts from, unless that is the key
    deadline INTEGER,  -- the earlier of `expires` and the policy's expiry field
    recency INTEGER,  -- the rank of a row written with last:N
    doubt INTEGER NOT NULL,  -- a time that the policy needs is unreadable
    size INTEGER NOT NULL,
    chunk TEXT,
    written INTEGER NOT NULL,
    expires INTEGER,  -- the row's own deadline
    shape INTEGER NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (part, at, rest)
) WITHOUT ROWID;
CREATE INDEX rows_by_stamp ON rows (part, stamp) WHERE stamp IS NOT NULL AND exempt < 2;
CREATE INDEX rows_by_deadline ON rows (part, deadline) WHERE deadline IS NOT NULL AND exempt < 2;
CREATE INDEX rows_by_recency ON rows (part, recency) WHERE recency IS NOT NULL AND exempt < 2;

CREATE TABLE partitions (
    id INTEGER PRIMARY KEY,
    schema INTEGER NOT NULL,
    class INTEGER NOT NULL,
    hash TEXT NOT NULL,
    oldest INTEGER,  -- the least age stamp of an unpinned row
    first_deadline INTEGER,
    rows INTEGER NOT NULL DEFAULT 0,
    ranked INTEGER NOT NULL DEFAULT 0,  -- unpinned rows with an age stamp
    bytes INTEGER NOT NULL DEFAULT 0,  -- their size, counted only under a byte cap
    recent INTEGER NOT NULL DEFAULT 0,  -- unpinned rows with a recency
    doubts INTEGER NOT NULL DEFAULT 0,
    keep_last INTEGER,
    last_n INTEGER,
    top INTEGER NOT NULL DEFAULT -1,  -- no row has a greater `at`
    ahead INTEGER,  -- no age stamp is greater; set only by stamps far in the future, or under a byte cap
    UNIQUE (schema, hash)
);
CREATE INDEX partitions_by_oldest ON partitions (schema, class, oldest) WHERE oldest IS NOT NULL;
CREATE INDEX partitions_by_first_deadline ON partitions (schema, class, first_deadline)
    WHERE first_deadline IS NOT NULL;
CREATE INDEX partitions_over_cap ON partitions (schema) WHERE class >= 0 AND (ranked > keep_last OR recent > last_n);
CREATE INDEX partitions_ahead ON partitions (schema, ahead) WHERE ahead IS NOT NULL;

-- The sums over each lifetime class of partitions.
CREATE TABLE classes (
    schema INTEGER, class INTEGER,
    rows INTEGER NOT NULL, ranked INTEGER NOT NULL, bytes INTEGER NOT NULL, doubts INTEGER NOT NULL,
    PRIMARY KEY (schema, class)
) WITHOUT ROWID;
CREATE TRIGGER partition_reclassed AFTER UPDATE OF class ON partitions WHEN old.class != new.class BEGIN
    INSERT INTO classes VALUES
        (old.schema, old.class, -old.rows, -old.ranked, -old.bytes, -old.doubts),
        (new.schema, new.class, new.rows, new.ranked, new.bytes, new.doubts)
    ON CONFLICT DO UPDATE SET rows = rows + excluded.rows, ranked = ranked + excluded.ranked,
        bytes = bytes + excluded.bytes, doubts = doubts + excluded.doubts;
END;

CREATE TABLE erasures (
    id INTEGER PRIMARY KEY, at INTEGER NOT NULL,
    schema TEXT NOT NULL, caller TEXT NOT NULL, keys INTEGER NOT NULL, reason TEXT NOT NULL
);
CREATE TABLE changes (
    id INTEGER PRIMARY KEY, at INTEGER NOT NULL,
    schema TEXT, action TEXT NOT NULL, before TEXT NOT NULL, after TEXT NOT NULL
);

-- What the sweep has erased, which outlives the audit. Schema 0 collects the dropped schemas.
CREATE TABLE totals (schema INTEGER PRIMARY KEY, rows_reaped INTEGER NOT NULL, batches INTEGER NOT NULL);
CREATE TABLE sweep_counters (schema INTEGER PRIMARY KEY, counters TEXT NOT NULL);

-- A loose file has no manifest row: that was erased, or is not written yet.
CREATE TABLE chunk_files (
    name TEXT PRIMARY KEY, bytes INTEGER NOT NULL, sha256 TEXT NOT NULL, loose INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX chunk_files_loose ON chunk_files (name) WHERE loose;
CREATE TRIGGER chunk_file_added AFTER INSERT ON chunk_files
    BEGIN UPDATE meta SET value = value + new.bytes WHERE name = 'chunk_bytes'; END;
CREATE TRIGGER chunk_file_removed AFTER DELETE ON chunk_files
    BEGIN UPDATE meta SET value = value - old.bytes WHERE name = 'chunk_bytes'; END;
