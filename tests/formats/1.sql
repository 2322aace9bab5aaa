PRAGMA page_size = 8192;
PRAGMA auto_vacuum = incremental;
PRAGMA application_id = 1281454964;
PRAGMA user_version = 1;
CREATE TABLE meta (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO meta VALUES ('chunk_bytes', 0);
INSERT INTO meta VALUES ('clock', '{"trusted_us":1800000000000000,"step_us":0,"step_since_us":0}');
INSERT INTO meta VALUES ('counters', '{"passes":1,"failures":0,"skipped_backup":0,"settled":false}');
INSERT INTO meta VALUES ('generation', 21);
INSERT INTO meta VALUES ('last_write_us', '1800000000000019');
INSERT INTO meta VALUES ('user_hash', '"d96cbf9e33edc9a977c9b1bf5124529b"');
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
INSERT INTO schemas VALUES (1, 'lastdb/Health', 'lastdb', 'Health', '{"name":"4aff8cd25e5b67ad2419c02c5e85b8daf235ed39f1e6674b4adb274fab3fad8b","identity_hash":"4aff8cd25e5b67ad2419c02c5e85b8daf235ed39f1e6674b4adb274fab3fad8b","label":"lastdb/Health","descriptive_name":"Health","owner_app_id":"lastdb","schema_type":"HashRange","key":{"hash_field":"subject","range_field":"time"},"fields":["subject","time"],"field_types":{},"time_series":true,"any_fields":true,"created_at":"2027-01-15T08:00:00Z","system":true,"state":"Available","rows":0}', '{"age_from":"key","expires_field":null,"scope":[],"classes":{},"keep_last":null,"weighed":false}', 1, 0, 0, 0, NULL, 0);
INSERT INTO schemas VALUES (2, 'Series', '', 'Series', '{"name":"21a73b4bc030e56b0aec550f1f6dd16f68340769e8d8ea61340e27325c90aa98","identity_hash":"21a73b4bc030e56b0aec550f1f6dd16f68340769e8d8ea61340e27325c90aa98","label":"Series","descriptive_name":"Series","owner_app_id":null,"schema_type":"HashRange","key":{"hash_field":"host","range_field":"time"},"fields":["host","time"],"field_types":{},"time_series":true,"any_fields":true,"created_at":"2027-01-15T08:00:00Z","system":false,"state":"Available","rows":0}', '{"age_from":"key","expires_field":null,"scope":[],"classes":{"c":31536001,"b":-1},"keep_last":null,"weighed":true}', 1, 0, 0, 0, NULL, 0);
INSERT INTO schemas VALUES (3, 'Keyed', '', 'Keyed', '{"name":"4b91d810a486cff8f2462df809731127885cecd3b849d6e72a70d946a4304bd8","identity_hash":"4b91d810a486cff8f2462df809731127885cecd3b849d6e72a70d946a4304bd8","label":"Keyed","descriptive_name":"Keyed","owner_app_id":null,"schema_type":"Hash","key":{"hash_field":"id","range_field":null},"fields":["id","until","note"],"field_types":{"note":"string"},"time_series":false,"any_fields":false,"created_at":"2027-01-15T08:00:00Z","system":false,"state":"Available","rows":0}', '{"age_from":"written","expires_field":"until","scope":[],"classes":{},"keep_last":null,"weighed":false}', 1, 1, 0, 0, NULL, 0);
INSERT INTO schemas VALUES (4, 'Ranged', '', 'Ranged', '{"name":"b53cba3c584dc3cfc00973eb62b90caa1743fc8845f6b6abacaab525bdc7f608","identity_hash":"b53cba3c584dc3cfc00973eb62b90caa1743fc8845f6b6abacaab525bdc7f608","label":"Ranged","descriptive_name":"Ranged","owner_app_id":null,"schema_type":"Range","key":{"hash_field":null,"range_field":"r"},"fields":["r"],"field_types":{},"time_series":false,"any_fields":true,"created_at":"2027-01-15T08:00:00Z","system":false,"state":"Available","rows":0}', '{"age_from":"key","expires_field":null,"scope":[],"classes":{},"keep_last":5,"weighed":false}', 1, 0, 0, 0, NULL, 0);
INSERT INTO schemas VALUES (5, 'Single', '', 'Single', '{"name":"07435d0b725de99361782c2c9eed0505767d267a124450faf82218a046a1ac2f","identity_hash":"07435d0b725de99361782c2c9eed0505767d267a124450faf82218a046a1ac2f","label":"Single","descriptive_name":"Single","owner_app_id":null,"schema_type":"Single","key":{"hash_field":null,"range_field":null},"fields":[],"field_types":{},"time_series":false,"any_fields":true,"created_at":"2027-01-15T08:00:00Z","system":false,"state":"Available","rows":0}', '{"age_from":"written","expires_field":null,"scope":[],"classes":{},"keep_last":null,"weighed":false}', 1, 0, 0, 1, NULL, 0);
CREATE TABLE schema_names (
    name TEXT, schema INTEGER, exact INTEGER NOT NULL, PRIMARY KEY (name, schema)
) WITHOUT ROWID;
INSERT INTO schema_names VALUES ('07435d0b725de99361782c2c9eed0505767d267a124450faf82218a046a1ac2f', 5, 1);
INSERT INTO schema_names VALUES ('21a73b4bc030e56b0aec550f1f6dd16f68340769e8d8ea61340e27325c90aa98', 2, 1);
INSERT INTO schema_names VALUES ('4aff8cd25e5b67ad2419c02c5e85b8daf235ed39f1e6674b4adb274fab3fad8b', 1, 1);
INSERT INTO schema_names VALUES ('4b91d810a486cff8f2462df809731127885cecd3b849d6e72a70d946a4304bd8', 3, 1);
INSERT INTO schema_names VALUES ('Keyed', 3, 1);
INSERT INTO schema_names VALUES ('Ranged', 4, 1);
INSERT INTO schema_names VALUES ('Series', 2, 1);
INSERT INTO schema_names VALUES ('Single', 5, 1);
INSERT INTO schema_names VALUES ('b53cba3c584dc3cfc00973eb62b90caa1743fc8845f6b6abacaab525bdc7f608', 4, 1);
INSERT INTO schema_names VALUES ('lastdb/Health', 1, 1);
CREATE TABLE policies (schema INTEGER PRIMARY KEY, settings TEXT NOT NULL, set_at INTEGER NOT NULL);
INSERT INTO policies VALUES (1, '{"ttl_seconds":2592000,"hash_partitions":[],"age_from":"key","keep_last":null,"max_bytes":null,"expires_field":null,"grace_seconds":null,"hash_ttl_seconds":{},"schedule":null,"delete_rate":null,"batch_size":null}', 1800000000000000);
INSERT INTO policies VALUES (2, '{"ttl_seconds":2592000,"hash_partitions":[],"age_from":"key","keep_last":null,"max_bytes":1000000,"expires_field":null,"grace_seconds":null,"hash_ttl_seconds":{"c":31536000},"schedule":null,"delete_rate":null,"batch_size":null}', 1800000000000000);
INSERT INTO policies VALUES (3, '{"ttl_seconds":null,"hash_partitions":[],"age_from":null,"keep_last":null,"max_bytes":null,"expires_field":"until","grace_seconds":60,"hash_ttl_seconds":{},"schedule":"@daily","delete_rate":null,"batch_size":null}', 1800000000000000);
INSERT INTO policies VALUES (4, '{"ttl_seconds":null,"hash_partitions":[],"age_from":"key","keep_last":5,"max_bytes":null,"expires_field":null,"grace_seconds":null,"hash_ttl_seconds":{},"schedule":null,"delete_rate":null,"batch_size":null}', 1800000000000000);
INSERT INTO policies VALUES (5, '{"ttl_seconds":86400,"hash_partitions":[],"age_from":"written","keep_last":null,"max_bytes":null,"expires_field":null,"grace_seconds":null,"hash_ttl_seconds":{},"schedule":null,"delete_rate":null,"batch_size":null}', 1800000000000000);
CREATE TABLE pins (
    schema INTEGER,
    scope TEXT CHECK (scope IN ('schema', 'partition', 'row')),
    hash TEXT,
    key TEXT,
    reason TEXT,
    at INTEGER NOT NULL,
    PRIMARY KEY (schema, scope, hash, key)
) WITHOUT ROWID;
INSERT INTO pins VALUES (2, 'partition', 'b', '', NULL, 1800000000000000);
INSERT INTO pins VALUES (2, 'row', 'a', '00000000001796544000', 'kept', 1800000000000000);
CREATE TABLE shapes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, schema INTEGER NOT NULL, layout TEXT NOT NULL, UNIQUE (schema, layout)
);
INSERT INTO shapes VALUES (1, 2, '[["host","time","load"],"host",null]');
INSERT INTO shapes VALUES (2, 3, '[["id","until"],null,"id"]');
INSERT INTO shapes VALUES (3, 3, '[["id"],null,"id"]');
INSERT INTO shapes VALUES (4, 3, '[["id","note"],null,"id"]');
INSERT INTO shapes VALUES (5, 3, '[["id","until"],null,null]');
INSERT INTO shapes VALUES (6, 4, '[["r"],null,"r"]');
INSERT INTO shapes VALUES (7, 5, '[["a"],null,null]');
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
INSERT INTO rows VALUES (1, 1796544000000000, X'', 2, NULL, NULL, NULL, 0, 37, NULL, 1800000000000002, NULL, 1, X'5B313739363534343030302C302E355D');
INSERT INTO rows VALUES (1, 1799999998000000, X'', 0, NULL, NULL, NULL, 0, 37, NULL, 1800000000000001, NULL, 1, X'5B313739393939393939382C302E355D');
INSERT INTO rows VALUES (1, 1799999999000000, X'', 0, NULL, NULL, NULL, 0, 37, NULL, 1800000000000000, NULL, 1, X'5B313739393939393939392C302E355D');
INSERT INTO rows VALUES (2, 1796457600000000, X'', 0, NULL, NULL, NULL, 0, 37, NULL, 1800000000000007, NULL, 1, X'5B313739363435373630302C302E355D');
INSERT INTO rows VALUES (2, 1796544000000000, X'', 0, NULL, NULL, NULL, 0, 37, NULL, 1800000000000006, NULL, 1, X'5B313739363534343030302C302E355D');
INSERT INTO rows VALUES (2, 1799999998000000, X'', 0, NULL, NULL, NULL, 0, 37, NULL, 1800000000000005, NULL, 1, X'5B313739393939393939382C302E355D');
INSERT INTO rows VALUES (2, 1799999999000000, X'', 0, NULL, NULL, NULL, 0, 37, NULL, 1800000000000004, NULL, 1, X'5B313739393939393939392C302E355D');
INSERT INTO rows VALUES (3, 1796457600000000, X'', 0, NULL, NULL, NULL, 0, 37, NULL, 1800000000000011, NULL, 1, X'5B313739363435373630302C302E355D');
INSERT INTO rows VALUES (3, 1796544000000000, X'', 0, NULL, NULL, NULL, 0, 37, NULL, 1800000000000010, NULL, 1, X'5B313739363534343030302C302E355D');
INSERT INTO rows VALUES (3, 1799999998000000, X'', 0, NULL, NULL, NULL, 0, 37, NULL, 1800000000000009, NULL, 1, X'5B313739393939393939382C302E355D');
INSERT INTO rows VALUES (3, 1799999999000000, X'', 0, NULL, NULL, NULL, 0, 37, NULL, 1800000000000008, NULL, 1, X'5B313739393939393939392C302E355D');
INSERT INTO rows VALUES (4, 0, X'FF37', 1, 1800000000000015, NULL, NULL, 1, 11, NULL, 1800000000000015, NULL, 5, X'5B372C22736F6F6E225D');
INSERT INTO rows VALUES (4, 0, X'FF6669656C64', 1, 1800000000000012, 1800086400000000, NULL, 0, 17, NULL, 1800000000000012, NULL, 2, X'5B313830303038363430305D');
INSERT INTO rows VALUES (4, 0, X'FF6C617374', 1, 1800000000000014, NULL, 1800000000000014, 0, 10, NULL, 1800000000000014, NULL, 4, X'5B22C3A9225D');
INSERT INTO rows VALUES (4, 0, X'FF6F776E', 1, 1800000000000013, 1800003600000013, NULL, 0, 5, NULL, 1800000000000013, 1800003600000013, 3, X'5B5D');
INSERT INTO rows VALUES (5, 1800000000000000, X'2361', 0, NULL, NULL, NULL, 0, 24, NULL, 1800000000000017, NULL, 6, X'5B5D');
INSERT INTO rows VALUES (5, 1800000000500000, X'', 0, NULL, NULL, NULL, 0, 24, NULL, 1800000000000018, NULL, 6, X'5B5D');
INSERT INTO rows VALUES (5, 7289654400000000, X'FF756E6461746564', 1, NULL, NULL, NULL, 1, 9, NULL, 1800000000000016, NULL, 6, X'5B5D');
INSERT INTO rows VALUES (6, 0, X'FF', 1, 1800000000000019, NULL, NULL, 0, 16, NULL, 1800000000000019, NULL, 7, X'5B5B312C7B2262223A6E756C6C7D5D5D');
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
INSERT INTO partitions VALUES (1, 2, 0, 'a', 1799999998000000, NULL, 3, 2, 74, 0, 0, NULL, NULL, 1799999999000000, 1799999999000000);
INSERT INTO partitions VALUES (2, 2, -1, 'b', 1796457600000000, NULL, 4, 4, 148, 0, 0, NULL, NULL, 1799999999000000, 1799999999000000);
INSERT INTO partitions VALUES (3, 2, 31536001, 'c', 1796457600000000, NULL, 4, 4, 148, 0, 0, NULL, NULL, 1799999999000000, 1799999999000000);
INSERT INTO partitions VALUES (4, 3, 0, '', 1800000000000012, 1800003600000013, 4, 4, 0, 1, 1, NULL, 1, 0, NULL);
INSERT INTO partitions VALUES (5, 4, 0, '', 1800000000000000, NULL, 3, 2, 0, 0, 1, 5, NULL, 7289654400000000, NULL);
INSERT INTO partitions VALUES (6, 5, 0, '', 1800000000000019, NULL, 1, 1, 0, 0, 0, NULL, NULL, 0, NULL);
CREATE TABLE classes (
    schema INTEGER, class INTEGER,
    rows INTEGER NOT NULL, ranked INTEGER NOT NULL, bytes INTEGER NOT NULL, doubts INTEGER NOT NULL,
    PRIMARY KEY (schema, class)
) WITHOUT ROWID;
INSERT INTO classes VALUES (2, -1, 4, 4, 148, 0);
INSERT INTO classes VALUES (2, 0, 3, 2, 74, 0);
INSERT INTO classes VALUES (2, 31536001, 4, 4, 148, 0);
INSERT INTO classes VALUES (3, 0, 4, 4, 0, 1);
INSERT INTO classes VALUES (4, 0, 3, 2, 0, 1);
INSERT INTO classes VALUES (5, 0, 1, 1, 0, 0);
CREATE TABLE erasures (
    id INTEGER PRIMARY KEY, at INTEGER NOT NULL,
    schema TEXT NOT NULL, caller TEXT NOT NULL, keys INTEGER NOT NULL, reason TEXT NOT NULL
);
INSERT INTO erasures VALUES (1, 1800000000000000, 'Series', 'ttl-sweep', 1, 'ttl');
CREATE TABLE changes (
    id INTEGER PRIMARY KEY, at INTEGER NOT NULL,
    schema TEXT, action TEXT NOT NULL, before TEXT NOT NULL, after TEXT NOT NULL
);
INSERT INTO changes VALUES (1, 1800000000000000, 'Series', 'pin', 'null', '{"key":{"hash":"a","range":"00000000001796544000"},"reason":"kept","at":"2027-01-15T08:00:00Z"}');
INSERT INTO changes VALUES (2, 1800000000000000, 'Series', 'pin', 'null', '{"key":{"hash":"b","range":null},"reason":null,"at":"2027-01-15T08:00:00Z"}');
INSERT INTO changes VALUES (3, 1800000000000000, 'Series', 'set', 'null', '{"ttl_seconds":2592000,"hash_partitions":[],"age_from":"key","keep_last":null,"max_bytes":1000000,"expires_field":null,"grace_seconds":null,"hash_ttl_seconds":{"c":31536000},"schedule":null,"delete_rate":null,"batch_size":null}');
INSERT INTO changes VALUES (4, 1800000000000000, 'Keyed', 'set', 'null', '{"ttl_seconds":null,"hash_partitions":[],"age_from":null,"keep_last":null,"max_bytes":null,"expires_field":"until","grace_seconds":60,"hash_ttl_seconds":{},"schedule":"@daily","delete_rate":null,"batch_size":null}');
INSERT INTO changes VALUES (5, 1800000000000000, 'Ranged', 'set', 'null', '{"ttl_seconds":null,"hash_partitions":[],"age_from":"key","keep_last":5,"max_bytes":null,"expires_field":null,"grace_seconds":null,"hash_ttl_seconds":{},"schedule":null,"delete_rate":null,"batch_size":null}');
INSERT INTO changes VALUES (6, 1800000000000000, 'Single', 'set', 'null', '{"ttl_seconds":86400,"hash_partitions":[],"age_from":"written","keep_last":null,"max_bytes":null,"expires_field":null,"grace_seconds":null,"hash_ttl_seconds":{},"schedule":null,"delete_rate":null,"batch_size":null}');
INSERT INTO changes VALUES (7, 1800000000000000, 'Single', 'pause', '{"paused":false}', '{"paused":true}');
CREATE TABLE totals (schema INTEGER PRIMARY KEY, rows_reaped INTEGER NOT NULL, batches INTEGER NOT NULL);
INSERT INTO totals VALUES (2, 1, 1);
CREATE TABLE sweep_counters (schema INTEGER PRIMARY KEY, counters TEXT NOT NULL);
INSERT INTO sweep_counters VALUES (1, '{"passes":1,"failures":0,"failures_in_a_row":0,"exclusive_hold_us":0,"max_hold_us":0,"last_run_us":1800000000000000,"last_failure_us":0,"last_error":null}');
INSERT INTO sweep_counters VALUES (2, '{"passes":1,"failures":0,"failures_in_a_row":0,"exclusive_hold_us":633,"max_hold_us":633,"last_run_us":1800000000000000,"last_failure_us":0,"last_error":null}');
CREATE TABLE chunk_files (
    name TEXT PRIMARY KEY, bytes INTEGER NOT NULL, sha256 TEXT NOT NULL, loose INTEGER NOT NULL
) WITHOUT ROWID;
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
CREATE INDEX rows_by_stamp ON rows (part, stamp) WHERE stamp IS NOT NULL AND exempt < 2;
CREATE INDEX rows_by_deadline ON rows (part, deadline) WHERE deadline IS NOT NULL AND exempt < 2;
CREATE INDEX rows_by_recency ON rows (part, recency) WHERE recency IS NOT NULL AND exempt < 2;
CREATE INDEX partitions_by_oldest ON partitions (schema, class, oldest) WHERE oldest IS NOT NULL;
CREATE INDEX partitions_by_first_deadline ON partitions (schema, class, first_deadline)
    WHERE first_deadline IS NOT NULL;
CREATE INDEX partitions_over_cap ON partitions (schema) WHERE class >= 0 AND (ranked > keep_last OR recent > last_n);
CREATE INDEX partitions_ahead ON partitions (schema, ahead) WHERE ahead IS NOT NULL;
CREATE TRIGGER partition_reclassed AFTER UPDATE OF class ON partitions WHEN old.class != new.class BEGIN
    INSERT INTO classes VALUES
        (old.schema, old.class, -old.rows, -old.ranked, -old.bytes, -old.doubts),
        (new.schema, new.class, new.rows, new.ranked, new.bytes, new.doubts)
    ON CONFLICT DO UPDATE SET rows = rows + excluded.rows, ranked = ranked + excluded.ranked,
        bytes = bytes + excluded.bytes, doubts = doubts + excluded.doubts;
END;
CREATE INDEX chunk_files_loose ON chunk_files (name) WHERE loose;
CREATE TRIGGER chunk_file_added AFTER INSERT ON chunk_files
    BEGIN UPDATE meta SET value = value + new.bytes WHERE name = 'chunk_bytes'; END;
CREATE TRIGGER chunk_file_removed AFTER DELETE ON chunk_files
    BEGIN UPDATE meta SET value = value - old.bytes WHERE name = 'chunk_bytes'; END;
