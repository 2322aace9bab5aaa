PRAGMA page_size = 8192;
PRAGMA auto_vacuum = incremental;
PRAGMA application_id = 1281454964;
PRAGMA user_version = 2;
CREATE TABLE meta (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO meta VALUES ('chunk_bytes', 0);
INSERT INTO meta VALUES ('clock', '{"trusted_us":1800000000000000,"step_us":0,"boot_id":"boot 0","elapsed_us":3600000000,"step_seen_us":0,"downtime_limit_us":0,"latest_us":1800000000000000}');
INSERT INTO meta VALUES ('counters', '{"passes":2,"failures":0,"skipped_backup":0,"settled":false}');
INSERT INTO meta VALUES ('generation', 12);
INSERT INTO meta VALUES ('last_write_us', '1800000000000051');
INSERT INTO meta VALUES ('user_hash', '"276a650db6f2a6cd38fb59818e42866e"');
CREATE TABLE schemas (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    label TEXT NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    descriptive_name TEXT NOT NULL,
    info TEXT NOT NULL,
    expiry_spec TEXT NOT NULL,  -- how the marks in rows and partitions are derived
    is_indexed INTEGER NOT NULL DEFAULT 1,  -- 0 while they are being derived again
    own_lifetimes INTEGER NOT NULL DEFAULT 0,
    has_chunks INTEGER NOT NULL DEFAULT 0,
    paused INTEGER NOT NULL DEFAULT 0,
    proposal TEXT,
    proposal_open INTEGER NOT NULL DEFAULT 0, is_counted INTEGER NOT NULL DEFAULT 1, erasing INTEGER NOT NULL DEFAULT 0,
    UNIQUE (owner, descriptive_name)
);
INSERT INTO schemas VALUES (1, 'lastdb/Health', 'lastdb', 'Health', '{"identity_hash":"4aff8cd25e5b67ad2419c02c5e85b8daf235ed39f1e6674b4adb274fab3fad8b","label":"lastdb/Health","descriptive_name":"Health","owner_app_id":"lastdb","schema_type":"HashRange","key":{"hash_field":"subject","range_field":"time"},"fields":["subject","time"],"field_types":{},"time_series":true,"any_fields":true,"created_at":"2027-01-15T08:00:00Z","system":true}', '{"age_from":"key","expires_field":null,"scope":[],"classes":{},"keep_last":null,"max_bytes":null}', 1, 0, 0, 0, NULL, 0, 1, 0);
INSERT INTO schemas VALUES (2, 'Series', '', 'Series', '{"identity_hash":"21a73b4bc030e56b0aec550f1f6dd16f68340769e8d8ea61340e27325c90aa98","label":"Series","descriptive_name":"Series","owner_app_id":null,"schema_type":"HashRange","key":{"hash_field":"host","range_field":"time"},"fields":["host","time"],"field_types":{},"time_series":true,"any_fields":true,"created_at":"2027-01-15T08:00:00Z","system":false}', '{"age_from":"key","expires_field":null,"scope":[],"classes":{},"keep_last":null,"max_bytes":null}', 1, 0, 0, 0, NULL, 0, 1, 0);
INSERT INTO schemas VALUES (3, 'Hourly', '', 'Hourly', '{"identity_hash":"20c18aa2d54fb2bc4d73b930ead043da5eb18fb1858b410d1466f9d9beff7d12","label":"Hourly","descriptive_name":"Hourly","owner_app_id":null,"schema_type":"HashRange","key":{"hash_field":"host","range_field":"time"},"fields":["host","time"],"field_types":{},"time_series":true,"any_fields":true,"created_at":"2027-01-15T08:00:00Z","system":false}', '{"age_from":"key","expires_field":null,"scope":[],"classes":{},"keep_last":null,"max_bytes":null}', 1, 0, 0, 0, NULL, 0, 1, 0);
INSERT INTO schemas VALUES (4, 'Log', '', 'Log', '{"identity_hash":"43072b3c846a55baa5e2cfb24baa71e82c60f5f3e195a005d30641ad13add12b","label":"Log","descriptive_name":"Log","owner_app_id":null,"schema_type":"HashRange","key":{"hash_field":"host","range_field":"time"},"fields":["host","time"],"field_types":{},"time_series":true,"any_fields":true,"created_at":"2027-01-15T08:00:00Z","system":false}', '{"age_from":"key","expires_field":null,"scope":[],"classes":{},"keep_last":14,"max_bytes":1000000}', 1, 0, 0, 0, NULL, 0, 1, 0);
INSERT INTO schemas VALUES (5, 'Session', '', 'Session', '{"identity_hash":"54fff80404330bb46cb94344633f6189eb41bb1392ccd0bf0cbf6a204deb2edd","label":"Session","descriptive_name":"Session","owner_app_id":null,"schema_type":"Hash","key":{"hash_field":"id","range_field":null},"fields":["id"],"field_types":{},"time_series":false,"any_fields":true,"created_at":"2027-01-15T08:00:00Z","system":false}', '{"age_from":"written","expires_field":null,"scope":[],"classes":{},"keep_last":null,"max_bytes":null}', 1, 1, 0, 0, NULL, 0, 1, 0);
CREATE TABLE schema_names (
    name TEXT, schema INTEGER, exact INTEGER NOT NULL, PRIMARY KEY (name, schema)
) WITHOUT ROWID;
INSERT INTO schema_names VALUES ('20c18aa2d54fb2bc4d73b930ead043da5eb18fb1858b410d1466f9d9beff7d12', 3, 1);
INSERT INTO schema_names VALUES ('21a73b4bc030e56b0aec550f1f6dd16f68340769e8d8ea61340e27325c90aa98', 2, 1);
INSERT INTO schema_names VALUES ('43072b3c846a55baa5e2cfb24baa71e82c60f5f3e195a005d30641ad13add12b', 4, 1);
INSERT INTO schema_names VALUES ('4aff8cd25e5b67ad2419c02c5e85b8daf235ed39f1e6674b4adb274fab3fad8b', 1, 1);
INSERT INTO schema_names VALUES ('54fff80404330bb46cb94344633f6189eb41bb1392ccd0bf0cbf6a204deb2edd', 5, 1);
INSERT INTO schema_names VALUES ('Hourly', 3, 1);
INSERT INTO schema_names VALUES ('Log', 4, 1);
INSERT INTO schema_names VALUES ('Series', 2, 1);
INSERT INTO schema_names VALUES ('Session', 5, 1);
INSERT INTO schema_names VALUES ('lastdb/Health', 1, 1);
CREATE TABLE policies (schema INTEGER PRIMARY KEY, settings TEXT NOT NULL, set_at INTEGER NOT NULL);
INSERT INTO policies VALUES (1, '{"ttl_seconds":2592000,"hash_ttl_seconds":{},"age_from":"key","keep_last":null,"max_bytes":null,"expires_field":null,"grace_seconds":null,"roll_up_seconds":null,"into":null,"archive":null,"hash_partitions":[],"schedule":null,"delete_rate":null,"batch_size":null}', 1800000000000000);
INSERT INTO policies VALUES (2, '{"ttl_seconds":1296000,"hash_ttl_seconds":{},"age_from":"key","keep_last":null,"max_bytes":null,"expires_field":null,"grace_seconds":null,"roll_up_seconds":86400,"into":"Hourly","archive":null,"hash_partitions":[],"schedule":null,"delete_rate":null,"batch_size":null}', 1800000000000000);
INSERT INTO policies VALUES (4, '{"ttl_seconds":null,"hash_ttl_seconds":{},"age_from":"key","keep_last":14,"max_bytes":1000000,"expires_field":null,"grace_seconds":null,"roll_up_seconds":null,"into":null,"archive":null,"hash_partitions":[],"schedule":null,"delete_rate":null,"batch_size":null}', 1800000000000000);
CREATE TABLE pins (
    schema INTEGER,
    scope TEXT CHECK (scope IN ('schema', 'partition', 'row')),
    hash TEXT,
    key TEXT,
    reason TEXT,
    at INTEGER NOT NULL,
    PRIMARY KEY (schema, scope, hash, key)
) WITHOUT ROWID;
INSERT INTO pins VALUES (2, 'row', 'a', '00000000001799740800', NULL, 1800000000000000);
CREATE TABLE shapes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, schema INTEGER NOT NULL, layout TEXT NOT NULL, UNIQUE (schema, layout)
);
INSERT INTO shapes VALUES (1, 2, '[["host","time","load"],"host",null]');
INSERT INTO shapes VALUES (2, 4, '[["host","time","tags"],"host",null]');
INSERT INTO shapes VALUES (3, 4, '[["host","time","text"],"host",null]');
INSERT INTO shapes VALUES (4, 5, '[["id"],null,"id"]');
INSERT INTO shapes VALUES (5, 1, '[["subject","time","rows","bytes"],"subject",null]');
INSERT INTO shapes VALUES (6, 1, '[["subject","time","rows","bytes","rows_reaped","lag_secs","exclusive_hold_us"],"subject",null]');
INSERT INTO shapes VALUES (7, 1, '[["subject","time","memory_bytes","disk_bytes","live_bytes","wal_bytes","chunk_bytes","rows","writes_per_sec"],"subject",null]');
INSERT INTO shapes VALUES (8, 3, '[["host","time","_period_seconds","_rows","load_count","load_min","load_max","load_sum","load_last","load_last_us"],"host",null]');
CREATE TABLE rows (
    part INTEGER,
    at INTEGER,  -- (at, rest) is the key within the partition
    rest BLOB,
    exempt INTEGER NOT NULL,  -- 1: the key holds no time; 2: pinned
    stamp INTEGER,  -- where age counts from, unless that is the key
    deadline INTEGER,  -- the earlier of `expires` and the policy's expiry field
    recency INTEGER,  -- the rank of a row written with last:N
    undated INTEGER NOT NULL,  -- a time that the policy needs is unreadable
    size INTEGER NOT NULL,
    chunk TEXT,
    written INTEGER NOT NULL,
    expires INTEGER,  -- the row's own deadline
    shape INTEGER NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (part, at, rest)
) WITHOUT ROWID;
INSERT INTO rows VALUES (1, 1799740800000000, X'', 2, NULL, NULL, NULL, 0, 37, NULL, 1800000000000013, NULL, 1, X'5B313739393734303830302C312E355D');
INSERT INTO rows VALUES (4, 0, X'FF7331', 1, 1800000000000050, 1800003600000050, NULL, 0, 4, NULL, 1800000000000050, 1800003600000050, 4, X'5B5D');
INSERT INTO rows VALUES (4, 0, X'FF7332', 1, 1800000000000051, NULL, NULL, 0, 4, NULL, 1800000000000051, NULL, 4, X'5B5D');
INSERT INTO rows VALUES (5, 1800000000000000, X'', 0, NULL, NULL, NULL, 0, 61, NULL, 1800000000000000, NULL, 5, X'5B22323032372D30312D31355430383A30303A30305A222C302C305D');
INSERT INTO rows VALUES (6, 1800000000000000, X'', 0, NULL, NULL, NULL, 0, 61, NULL, 1800000000000000, NULL, 5, X'5B22323032372D30312D31355430383A30303A30305A222C31372C3336375D');
INSERT INTO rows VALUES (7, 1800000000000000, X'', 0, NULL, NULL, NULL, 0, 64, NULL, 1800000000000000, NULL, 5, X'5B22323032372D30312D31355430383A30303A30305A222C33332C3538355D');
INSERT INTO rows VALUES (8, 1800000000000000, X'', 0, NULL, NULL, NULL, 0, 70, NULL, 1800000000000000, NULL, 6, X'5B22323032372D30312D31355430383A30303A30305A222C322C3237322C302C302C305D');
INSERT INTO rows VALUES (9, 1800000000000000, X'', 0, NULL, NULL, NULL, 0, 89, NULL, 1800000000000000, NULL, 7, X'5B22323032372D30312D31355430383A30303A30305A222C33393235313936382C313032363030302C3335323235362C3637333734342C302C35322C35322E305D');
INSERT INTO rows VALUES (10, 1798588800000000, X'', 0, NULL, NULL, NULL, 0, 88, NULL, 1800000000000000, NULL, 8, X'5B22323032362D31322D33305430303A30303A30305A222C38363430302C312C312C382E302C382E302C382E302C382E302C313739383631373630303030303030305D');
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
    undated INTEGER NOT NULL DEFAULT 0,
    keep_last INTEGER,
    last_n INTEGER,
    top INTEGER NOT NULL DEFAULT -1,  -- no row has a greater `at`
    ahead INTEGER, disk INTEGER NOT NULL DEFAULT 0, packed INTEGER NOT NULL DEFAULT 0, packable INTEGER NOT NULL DEFAULT 0, pack_from INTEGER NOT NULL DEFAULT 0, oversize INTEGER NOT NULL DEFAULT 0, live_from INTEGER NOT NULL DEFAULT 0, deadline_from INTEGER NOT NULL DEFAULT 0, live_below INTEGER NOT NULL DEFAULT 0, recent_below INTEGER NOT NULL DEFAULT 0,  -- no age stamp is greater; set only by stamps far in the future, or under a byte cap
    UNIQUE (schema, hash)
);
INSERT INTO partitions VALUES (1, 2, 0, 'a', 1798704000000000, NULL, 16, 15, 555, 0, 0, NULL, NULL, 1800000000000000, NULL, 335, 15, 0, 1799740800000000, 0, 0, 0, 0, 0);
INSERT INTO partitions VALUES (2, 2, 0, 'b', 1799865000000000, NULL, 16, 16, 1168, 0, 0, NULL, NULL, 1800000000000000, NULL, 313, 16, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO partitions VALUES (3, 4, 0, 'é', 1799999996000000, NULL, 15, 14, 710, 0, 0, 14, NULL, 1800086400000000, 1800086400000000, 359, 15, 0, 1800086400000000, 0, 0, 0, 1800086400000000, 0);
INSERT INTO partitions VALUES (4, 5, 0, '', 1800000000000050, 1800003600000050, 2, 2, 8, 0, 0, NULL, NULL, 0, NULL, 176, 0, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO partitions VALUES (5, 1, 0, 'schema:Hourly', 1800000000000000, NULL, 1, 1, 61, 0, 0, NULL, NULL, 1800000000000000, NULL, 231, 0, 1, 1800000000000000, 0, 0, 0, 0, 0);
INSERT INTO partitions VALUES (6, 1, 0, 'schema:Log', 1800000000000000, NULL, 1, 1, 61, 0, 0, NULL, NULL, 1800000000000000, NULL, 225, 0, 1, 1800000000000000, 0, 0, 0, 0, 0);
INSERT INTO partitions VALUES (7, 1, 0, 'schema:Series', 1800000000000000, NULL, 1, 1, 64, 0, 0, NULL, NULL, 1800000000000000, NULL, 234, 0, 1, 1800000000000000, 0, 0, 0, 0, 0);
INSERT INTO partitions VALUES (8, 1, 0, 'schema:Session', 1800000000000000, NULL, 1, 1, 70, 0, 0, NULL, NULL, 1800000000000000, NULL, 242, 0, 1, 1800000000000000, 0, 0, 0, 0, 0);
INSERT INTO partitions VALUES (9, 1, 0, 'node', 1800000000000000, NULL, 1, 1, 89, 0, 0, NULL, NULL, 1800000000000000, NULL, 241, 0, 1, 1800000000000000, 0, 0, 0, 0, 0);
INSERT INTO partitions VALUES (10, 3, 0, 'a', 1798588800000000, NULL, 1, 1, 88, 0, 0, NULL, NULL, 1798588800000000, NULL, 234, 0, 1, 1798588800000000, 0, 0, 0, 0, 0);
CREATE TABLE classes (
    schema INTEGER, class INTEGER,
    rows INTEGER NOT NULL, bytes INTEGER NOT NULL, undated INTEGER NOT NULL, disk INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (schema, class)
) WITHOUT ROWID;
INSERT INTO classes VALUES (1, 0, 5, 345, 0, 1173);
INSERT INTO classes VALUES (2, 0, 32, 1723, 0, 648);
INSERT INTO classes VALUES (3, 0, 1, 88, 0, 234);
INSERT INTO classes VALUES (4, 0, 15, 710, 0, 359);
INSERT INTO classes VALUES (5, 0, 2, 8, 0, 176);
CREATE TABLE erasures (
    id INTEGER PRIMARY KEY, at INTEGER NOT NULL,
    schema TEXT NOT NULL, caller TEXT NOT NULL, keys INTEGER NOT NULL, reason TEXT NOT NULL
);
INSERT INTO erasures VALUES (1, 1800000000000000, 'Log', 'ttl-sweep', 2, 'keep-last');
INSERT INTO erasures VALUES (2, 1800000000000000, 'Series', 'ttl-sweep', 1, 'ttl');
CREATE TABLE changes (
    id INTEGER PRIMARY KEY, at INTEGER NOT NULL,
    schema TEXT, action TEXT NOT NULL, before TEXT NOT NULL, after TEXT NOT NULL
);
INSERT INTO changes VALUES (1, 1800000000000000, 'Series', 'pin', 'null', '{"key":{"hash":"a","range":"00000000001799740800"},"reason":null,"at":"2027-01-15T08:00:00Z"}');
INSERT INTO changes VALUES (2, 1800000000000000, 'Series', 'set', 'null', '{"ttl_seconds":1296000,"hash_ttl_seconds":{},"age_from":"key","keep_last":null,"max_bytes":null,"expires_field":null,"grace_seconds":null,"roll_up_seconds":86400,"into":"Hourly","archive":null,"hash_partitions":[],"schedule":null,"delete_rate":null,"batch_size":null}');
INSERT INTO changes VALUES (3, 1800000000000000, 'Log', 'set', 'null', '{"ttl_seconds":null,"hash_ttl_seconds":{},"age_from":"key","keep_last":14,"max_bytes":1000000,"expires_field":null,"grace_seconds":null,"roll_up_seconds":null,"into":null,"archive":null,"hash_partitions":[],"schedule":null,"delete_rate":null,"batch_size":null}');
CREATE TABLE totals (schema INTEGER PRIMARY KEY, rows_reaped INTEGER NOT NULL, batches INTEGER NOT NULL);
INSERT INTO totals VALUES (2, 1, 1);
INSERT INTO totals VALUES (4, 2, 1);
CREATE TABLE sweep_counters (schema INTEGER PRIMARY KEY, counters TEXT NOT NULL);
INSERT INTO sweep_counters VALUES (1, '{"passes":2,"failures":0,"failures_in_a_row":0,"exclusive_hold_us":0,"max_hold_us":0,"last_run_us":1800000000000000,"last_failure_us":0,"last_error":null,"last_archive_us":0,"archived_row_bytes":0}');
INSERT INTO sweep_counters VALUES (2, '{"passes":1,"failures":0,"failures_in_a_row":0,"exclusive_hold_us":1104,"max_hold_us":1104,"last_run_us":1800000000000000,"last_failure_us":0,"last_error":null,"last_archive_us":0,"archived_row_bytes":0}');
INSERT INTO sweep_counters VALUES (4, '{"passes":1,"failures":0,"failures_in_a_row":0,"exclusive_hold_us":851,"max_hold_us":851,"last_run_us":1800000000000000,"last_failure_us":0,"last_error":null,"last_archive_us":0,"archived_row_bytes":0}');
INSERT INTO sweep_counters VALUES (5, '{"passes":2,"failures":0,"failures_in_a_row":0,"exclusive_hold_us":0,"max_hold_us":0,"last_run_us":1800000000000000,"last_failure_us":0,"last_error":null,"last_archive_us":0,"archived_row_bytes":0}');
CREATE TABLE chunk_files (
    name TEXT PRIMARY KEY, bytes INTEGER NOT NULL, sha256 TEXT NOT NULL, orphaned INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE blocks (
    part INTEGER, last_at INTEGER, last_rest BLOB, first_at INTEGER NOT NULL, first_rest BLOB NOT NULL,
    rows INTEGER NOT NULL,
    bytes INTEGER NOT NULL,  -- the size of those rows
    stored INTEGER NOT NULL,  -- the size of the body
    id INTEGER NOT NULL,
    PRIMARY KEY (part, last_at, last_rest)
) WITHOUT ROWID;
INSERT INTO blocks VALUES (1, 1800000000000000, X'', 1798704000000000, X'', 15, 555, 104, 6);
INSERT INTO blocks VALUES (2, 1800000000000000, X'', 1799865000000000, X'', 16, 1168, 143, 2);
INSERT INTO blocks VALUES (3, 1800086400000000, X'', 1799999996000000, X'236E30303030303031', 15, 752, 189, 5);
CREATE TABLE block_bodies (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
INSERT INTO block_bodies VALUES (2, X'28B52FFD64F2000D040052C8141390254D0796EF44C44D4B8DEC4D60F3BADD160E470C62E588A5128358F94A14AB15562391DE6069AD2C35C1E9F5D8BEDBAB8F6EFD7AE9A2076DF4D1247390726735C1393C90006420CC4340981B997927350114004011A01C5018500450107C0C280294030A038A00E580C2802240B975FED60DC079B18129203B11400FB284938F');
INSERT INTO block_bodies VALUES (5, X'28B52FFD6487017D0500B247171890A73ACBDBDDD472304A6A66CA975B6E232E2CFCF2EC5C0299251446A1A8CB0F1D66D8522BADFF1453893C47415B11CE9AB781D10C478D245D6C9064DDE2FE1AA048F21C057CDFE9AC23C9BB9396EFF3DD97983A923C8E43F3191D032720008321BADA360AB0DDCFCBA676340E72902B70DDCAB8C239044B96F89F04934BC1BDF3812AFB15F97313C1C475ABFC7BAC31CEC5DE3781D090BBC8C4C5E5F68A030D028AAADD8886012C680F12FCDBEAA1');
INSERT INTO block_bodies VALUES (6, X'28B52FFD24D2DD0200E2861011B0A585032DB9B0DE24C91249FA2219190467DAD59EF824AEC413E00AF034AEC653AFFA44AEC853B92A731B6882C3B9E064781B2B43A0D004E72C088F8FE6CD4B130900BA01541100000CE294FB1866D13FB3471904019447D800FB');
CREATE TABLE inbox (id INTEGER PRIMARY KEY, token, schema, at, rows, last_part, body);
CREATE TABLE erased_bodies (id INTEGER PRIMARY KEY, ids, largest);
CREATE TABLE erasings (id INTEGER PRIMARY KEY AUTOINCREMENT, schema INTEGER NOT NULL, state TEXT NOT NULL);
CREATE TABLE spared (
    erasing INTEGER, hash TEXT, at INTEGER, rest BLOB, PRIMARY KEY (erasing, hash, at, rest)
) WITHOUT ROWID;
CREATE TABLE archives (
    schema INTEGER, destination TEXT, first_at INTEGER NOT NULL, last_at INTEGER NOT NULL,
    PRIMARY KEY (schema, destination)
) WITHOUT ROWID;
CREATE TABLE archive_receipts (
    id INTEGER PRIMARY KEY, schema INTEGER NOT NULL, destination TEXT NOT NULL,
    folder TEXT NOT NULL, name TEXT NOT NULL, due_at INTEGER NOT NULL, digests BLOB NOT NULL
);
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
CREATE INDEX chunk_files_loose ON chunk_files (name) WHERE orphaned;
CREATE INDEX partitions_to_pack ON partitions (id) WHERE packable >= 16;
CREATE INDEX partitions_oversize ON partitions (schema, class) WHERE oversize;
CREATE INDEX partitions_by_live_from ON partitions (schema, class, live_from) WHERE live_from > 0;
CREATE INDEX partitions_by_deadline_from ON partitions (schema, class, deadline_from) WHERE deadline_from > 0;
CREATE INDEX partitions_by_live_below ON partitions (schema, class, live_below) WHERE live_below > 0;
CREATE INDEX partitions_by_recent_below ON partitions (schema, class, recent_below) WHERE recent_below > 0;
CREATE TRIGGER chunk_file_added AFTER INSERT ON chunk_files
    BEGIN UPDATE meta SET value = value + (new.bytes + 4095) / 4096 * 4096 WHERE name = 'chunk_bytes'; END;
CREATE TRIGGER chunk_file_removed AFTER DELETE ON chunk_files
    BEGIN UPDATE meta SET value = value - (old.bytes + 4095) / 4096 * 4096 WHERE name = 'chunk_bytes'; END;
CREATE TRIGGER archived_schema_dropped AFTER DELETE ON schemas BEGIN
    DELETE FROM archives WHERE schema = old.id;
    DELETE FROM archive_receipts WHERE schema = old.id;
END;
