PRAGMA page_size = 8192;
PRAGMA auto_vacuum = incremental;
PRAGMA application_id = 1281454964;
PRAGMA user_version = 2;
CREATE TABLE meta (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO meta VALUES ('chunk_bytes', 0);
INSERT INTO meta VALUES ('clock', '{"trusted_us":1800000000000000,"step_us":0,"boot_id":"boot 0","elapsed_us":3600000000,"step_seen_us":0,"downtime_limit_us":0,"latest_us":1800000000000000}');
INSERT INTO meta VALUES ('counters', '{"passes":2,"failures":0,"skipped_backup":0,"settled":true}');
INSERT INTO meta VALUES ('generation', 14);
INSERT INTO meta VALUES ('last_partition', 14);
INSERT INTO meta VALUES ('last_write_us', '1800000000000133');
INSERT INTO meta VALUES ('user_hash', '"fd693d869476fcdda26987bb1d064642"');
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
INSERT INTO schemas VALUES (5, 'Old', '', 'Old', '{"identity_hash":"fafd306705474d415de4cbab8aed81063b3da82c03d6183af43bbdd3445040ce","label":"Old","descriptive_name":"Old","owner_app_id":null,"schema_type":"HashRange","key":{"hash_field":"host","range_field":"time"},"fields":["host","time"],"field_types":{},"time_series":true,"any_fields":true,"created_at":"2027-01-15T08:00:00Z","system":false}', '{"age_from":"key","expires_field":null,"scope":[],"classes":{},"keep_last":null,"max_bytes":null}', 1, 0, 0, 0, NULL, 0, 1, 0);
INSERT INTO schemas VALUES (6, 'Session', '', 'Session', '{"identity_hash":"54fff80404330bb46cb94344633f6189eb41bb1392ccd0bf0cbf6a204deb2edd","label":"Session","descriptive_name":"Session","owner_app_id":null,"schema_type":"Hash","key":{"hash_field":"id","range_field":null},"fields":["id"],"field_types":{},"time_series":false,"any_fields":true,"created_at":"2027-01-15T08:00:00Z","system":false}', '{"age_from":"written","expires_field":null,"scope":[],"classes":{},"keep_last":null,"max_bytes":null}', 1, 1, 0, 0, NULL, 0, 1, 0);
CREATE TABLE schema_names (
    name TEXT, schema INTEGER, exact INTEGER NOT NULL, PRIMARY KEY (name, schema)
) WITHOUT ROWID;
INSERT INTO schema_names VALUES ('20c18aa2d54fb2bc4d73b930ead043da5eb18fb1858b410d1466f9d9beff7d12', 3, 1);
INSERT INTO schema_names VALUES ('21a73b4bc030e56b0aec550f1f6dd16f68340769e8d8ea61340e27325c90aa98', 2, 1);
INSERT INTO schema_names VALUES ('43072b3c846a55baa5e2cfb24baa71e82c60f5f3e195a005d30641ad13add12b', 4, 1);
INSERT INTO schema_names VALUES ('4aff8cd25e5b67ad2419c02c5e85b8daf235ed39f1e6674b4adb274fab3fad8b', 1, 1);
INSERT INTO schema_names VALUES ('54fff80404330bb46cb94344633f6189eb41bb1392ccd0bf0cbf6a204deb2edd', 6, 1);
INSERT INTO schema_names VALUES ('Hourly', 3, 1);
INSERT INTO schema_names VALUES ('Log', 4, 1);
INSERT INTO schema_names VALUES ('Old', 5, 1);
INSERT INTO schema_names VALUES ('Series', 2, 1);
INSERT INTO schema_names VALUES ('Session', 6, 1);
INSERT INTO schema_names VALUES ('fafd306705474d415de4cbab8aed81063b3da82c03d6183af43bbdd3445040ce', 5, 1);
INSERT INTO schema_names VALUES ('lastdb/Health', 1, 1);
CREATE TABLE policies (schema INTEGER PRIMARY KEY, settings TEXT NOT NULL, set_at INTEGER NOT NULL);
INSERT INTO policies VALUES (1, '{"ttl_seconds":2592000,"hash_ttl_seconds":{},"age_from":"key","keep_last":null,"max_bytes":null,"expires_field":null,"grace_seconds":null,"roll_up_seconds":null,"into":null,"archive":null,"hash_partitions":[],"schedule":null,"delete_rate":null,"batch_size":null}', 1800000000000000);
INSERT INTO policies VALUES (2, '{"ttl_seconds":1296000,"hash_ttl_seconds":{},"age_from":"key","keep_last":null,"max_bytes":null,"expires_field":null,"grace_seconds":null,"roll_up_seconds":86400,"into":"Hourly","archive":null,"hash_partitions":[],"schedule":null,"delete_rate":null,"batch_size":null}', 1800000000000000);
INSERT INTO policies VALUES (4, '{"ttl_seconds":null,"hash_ttl_seconds":{},"age_from":"key","keep_last":14,"max_bytes":1000000,"expires_field":null,"grace_seconds":null,"roll_up_seconds":null,"into":null,"archive":null,"hash_partitions":[],"schedule":null,"delete_rate":null,"batch_size":null}', 1800000000000000);
INSERT INTO policies VALUES (5, '{"ttl_seconds":86400,"hash_ttl_seconds":{},"age_from":"key","keep_last":null,"max_bytes":null,"expires_field":null,"grace_seconds":null,"roll_up_seconds":null,"into":null,"archive":null,"hash_partitions":[],"schedule":null,"delete_rate":null,"batch_size":null}', 1800000000000000);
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
INSERT INTO shapes VALUES (2, 2, '[["host","time","zone","note"],"host",null]');
INSERT INTO shapes VALUES (3, 4, '[["host","time","nested"],"host",null]');
INSERT INTO shapes VALUES (4, 4, '[["host","time","text"],"host",null]');
INSERT INTO shapes VALUES (5, 4, '[["host","time"],"host",null]');
INSERT INTO shapes VALUES (6, 6, '[["id"],null,"id"]');
INSERT INTO shapes VALUES (7, 3, '[["host","time","_period_seconds","_rows","load_count","load_min","load_max","load_sum","load_last","load_last_us"],"host",null]');
INSERT INTO shapes VALUES (8, 1, '[["subject","time","rows","bytes"],"subject",null]');
INSERT INTO shapes VALUES (9, 1, '[["subject","time","rows","bytes","rows_reaped","lag_secs","exclusive_hold_us"],"subject",null]');
INSERT INTO shapes VALUES (10, 1, '[["subject","time","memory_bytes","disk_bytes","live_bytes","wal_bytes","chunk_bytes","rows","writes_per_sec"],"subject",null]');
INSERT INTO shapes VALUES (11, 5, '[["host","time"],"host",null]');
INSERT INTO shapes VALUES (12, 2, '[["host","time"],"host",null]');
INSERT INTO shapes VALUES (13, 2, '[["host","time","up"],"host",null]');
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
INSERT INTO rows VALUES (1, 1799740800000000, X'', 2, NULL, NULL, NULL, 0, 37, NULL, 1800000000000031, NULL, 1, X'5B313739393734303830302C312E355D');
INSERT INTO rows VALUES (4, 1799999995000000, X'236E30303030303032', 0, NULL, NULL, NULL, 0, 50, NULL, 1800000000000071, NULL, 3, X'5B313739393939393939352C5B322C7B7D5D5D');
INSERT INTO rows VALUES (4, 1799999996000000, X'', 0, NULL, NULL, NULL, 0, 43, NULL, 1800000000000072, NULL, 4, X'5B313739393939393939362C226C696E652033225D');
INSERT INTO rows VALUES (4, 1799999996000000, X'236E30303030303031', 0, NULL, NULL, NULL, 0, 50, NULL, 1800000000000073, NULL, 3, X'5B313739393939393939362C5B342C7B7D5D5D');
INSERT INTO rows VALUES (4, 1799999996000000, X'236E30303030303032', 0, NULL, NULL, NULL, 0, 52, NULL, 1800000000000074, NULL, 4, X'5B313739393939393939362C226C696E652035225D');
INSERT INTO rows VALUES (4, 1799999997000000, X'', 0, NULL, NULL, NULL, 0, 41, NULL, 1800000000000075, NULL, 3, X'5B313739393939393939372C5B362C7B7D5D5D');
INSERT INTO rows VALUES (4, 1799999997000000, X'236E30303030303031', 0, NULL, NULL, NULL, 0, 52, NULL, 1800000000000076, NULL, 4, X'5B313739393939393939372C226C696E652037225D');
INSERT INTO rows VALUES (4, 1799999997000000, X'236E30303030303032', 0, NULL, NULL, NULL, 0, 50, NULL, 1800000000000077, NULL, 3, X'5B313739393939393939372C5B382C7B7D5D5D');
INSERT INTO rows VALUES (4, 1799999998000000, X'', 0, NULL, NULL, NULL, 0, 43, NULL, 1800000000000078, NULL, 4, X'5B313739393939393939382C226C696E652039225D');
INSERT INTO rows VALUES (4, 1799999998000000, X'236E30303030303031', 0, NULL, NULL, NULL, 0, 51, NULL, 1800000000000079, NULL, 3, X'5B313739393939393939382C5B31302C7B7D5D5D');
INSERT INTO rows VALUES (4, 1799999998000000, X'236E30303030303032', 0, NULL, NULL, NULL, 0, 53, NULL, 1800000000000080, NULL, 4, X'5B313739393939393939382C226C696E65203131225D');
INSERT INTO rows VALUES (4, 1799999999000000, X'', 0, NULL, NULL, NULL, 0, 42, NULL, 1800000000000081, NULL, 3, X'5B313739393939393939392C5B31322C7B7D5D5D');
INSERT INTO rows VALUES (4, 1799999999000000, X'236E30303030303031', 0, NULL, NULL, NULL, 0, 53, NULL, 1800000000000082, NULL, 4, X'5B313739393939393939392C226C696E65203133225D');
INSERT INTO rows VALUES (4, 1799999999000000, X'236E30303030303032', 0, NULL, NULL, NULL, 0, 51, NULL, 1800000000000083, NULL, 3, X'5B313739393939393939392C5B31342C7B7D5D5D');
INSERT INTO rows VALUES (4, 1800000000000000, X'', 0, NULL, NULL, NULL, 0, 44, NULL, 1800000000000084, NULL, 4, X'5B313830303030303030302C226C696E65203135225D');
INSERT INTO rows VALUES (4, 1800086400000000, X'', 0, NULL, NULL, NULL, 0, 34, NULL, 1800000000000085, NULL, 5, X'5B313830303038363430305D');
INSERT INTO rows VALUES (5, 0, X'FF7331', 1, 1800000000000086, 1800003600000086, NULL, 0, 4, NULL, 1800000000000086, 1800003600000086, 6, X'5B5D');
INSERT INTO rows VALUES (5, 0, X'FF7332', 1, 1800000000000087, NULL, NULL, 0, 4, NULL, 1800000000000087, NULL, 6, X'5B5D');
INSERT INTO rows VALUES (7, 1800000000000000, X'', 0, NULL, NULL, NULL, 0, 64, NULL, 1800000000000000, NULL, 8, X'5B22323032372D30312D31355430383A30303A30305A222C31392C3430325D');
INSERT INTO rows VALUES (8, 1800000000000000, X'', 0, NULL, NULL, NULL, 0, 71, NULL, 1800000000000000, NULL, 9, X'5B22323032372D30312D31355430383A30303A30305A222C31352C313139312C322C302C313030305D');
INSERT INTO rows VALUES (9, 1800000000000000, X'', 0, NULL, NULL, NULL, 0, 58, NULL, 1800000000000000, NULL, 8, X'5B22323032372D30312D31355430383A30303A30305A222C302C305D');
INSERT INTO rows VALUES (10, 1800000000000000, X'', 0, NULL, NULL, NULL, 0, 74, NULL, 1800000000000000, NULL, 9, X'5B22323032372D30312D31355430383A30303A30305A222C35302C3932392C31392C302C313532365D');
INSERT INTO rows VALUES (11, 1800000000000000, X'', 0, NULL, NULL, NULL, 0, 70, NULL, 1800000000000000, NULL, 9, X'5B22323032372D30312D31355430383A30303A30305A222C322C3237322C302C302C305D');
INSERT INTO rows VALUES (12, 1800000000000000, X'', 0, NULL, NULL, NULL, 0, 88, NULL, 1800000000000000, NULL, 10, X'5B22323032372D30312D31355430383A30303A30305A222C34313239393936382C3931393134342C3336383634302C3535303530342C302C38362C38382E305D');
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
INSERT INTO partitions VALUES (1, 2, 0, 'a', 1798704000000000, NULL, 16, 15, 555, 0, 0, NULL, NULL, 1800000000000000, NULL, 345, 15, 0, 1799740800000000, 0, 0, 0, 0, 0);
INSERT INTO partitions VALUES (2, 2, 0, 'b', 1799847000000000, NULL, 17, 17, 1028, 0, 0, NULL, NULL, 1799991000000000, NULL, 300, 17, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO partitions VALUES (3, 2, 0, 'c', 1799999711000000, NULL, 17, 17, 637, 0, 0, NULL, NULL, 1799999999000000, NULL, 284, 17, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO partitions VALUES (4, 4, 0, 'é', 1799999995000000, NULL, 15, 14, 675, 0, 0, 14, NULL, 1800086400000000, 1800086400000000, 1191, 0, 15, 1799999995000000, 0, 0, 0, 1800086400000000, 0);
INSERT INTO partitions VALUES (5, 6, 0, '', 1800000000000086, 1800003600000086, 2, 2, 8, 0, 0, NULL, NULL, 0, NULL, 176, 0, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO partitions VALUES (6, 3, 0, 'a', 1797033600000000, NULL, 19, 19, 1732, 0, 0, NULL, NULL, 1798588800000000, NULL, 402, 19, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO partitions VALUES (7, 1, 0, 'schema:Hourly', 1800000000000000, NULL, 1, 1, 64, 0, 0, NULL, NULL, 1800000000000000, NULL, 234, 0, 1, 1800000000000000, 0, 0, 0, 0, 0);
INSERT INTO partitions VALUES (8, 1, 0, 'schema:Log', 1800000000000000, NULL, 1, 1, 71, 0, 0, NULL, NULL, 1800000000000000, NULL, 235, 0, 1, 1800000000000000, 0, 0, 0, 0, 0);
INSERT INTO partitions VALUES (9, 1, 0, 'schema:Old', 1800000000000000, NULL, 1, 1, 58, 0, 0, NULL, NULL, 1800000000000000, NULL, 222, 0, 1, 1800000000000000, 0, 0, 0, 0, 0);
INSERT INTO partitions VALUES (10, 1, 0, 'schema:Series', 1800000000000000, NULL, 1, 1, 74, 0, 0, NULL, NULL, 1800000000000000, NULL, 244, 0, 1, 1800000000000000, 0, 0, 0, 0, 0);
INSERT INTO partitions VALUES (11, 1, 0, 'schema:Session', 1800000000000000, NULL, 1, 1, 70, 0, 0, NULL, NULL, 1800000000000000, NULL, 242, 0, 1, 1800000000000000, 0, 0, 0, 0, 0);
INSERT INTO partitions VALUES (12, 1, 0, 'node', 1800000000000000, NULL, 1, 1, 88, 0, 0, NULL, NULL, 1800000000000000, NULL, 240, 0, 1, 1800000000000000, 0, 0, 0, 0, 0);
INSERT INTO partitions VALUES (14, 2, 0, 'd', NULL, NULL, 0, 0, 0, 0, 0, NULL, NULL, -1, NULL, 122, 0, 0, 0, 0, 0, 0, 0, 0);
CREATE TABLE classes (
    schema INTEGER, class INTEGER,
    rows INTEGER NOT NULL, bytes INTEGER NOT NULL, undated INTEGER NOT NULL, disk INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (schema, class)
) WITHOUT ROWID;
INSERT INTO classes VALUES (1, 0, 6, 425, 0, 1417);
INSERT INTO classes VALUES (2, -2, 6, 0, 0, 260);
INSERT INTO classes VALUES (2, 0, 50, 2220, 0, 1051);
INSERT INTO classes VALUES (3, 0, 19, 1732, 0, 402);
INSERT INTO classes VALUES (4, 0, 15, 675, 0, 1191);
INSERT INTO classes VALUES (5, 0, 0, 0, 0, 0);
INSERT INTO classes VALUES (6, 0, 2, 8, 0, 176);
CREATE TABLE erasures (
    id INTEGER PRIMARY KEY, at INTEGER NOT NULL,
    schema TEXT NOT NULL, caller TEXT NOT NULL, keys INTEGER NOT NULL, reason TEXT NOT NULL
);
INSERT INTO erasures VALUES (1, 1800000000000000, 'Log', 'ttl-sweep', 2, 'keep-last');
INSERT INTO erasures VALUES (2, 1800000000000000, 'Series', 'ttl-sweep', 19, 'ttl');
INSERT INTO erasures VALUES (3, 1800000000000000, 'Old', 'ttl-sweep', 40, 'ttl');
CREATE TABLE changes (
    id INTEGER PRIMARY KEY, at INTEGER NOT NULL,
    schema TEXT, action TEXT NOT NULL, before TEXT NOT NULL, after TEXT NOT NULL
);
INSERT INTO changes VALUES (1, 1800000000000000, 'Series', 'pin', 'null', '{"key":{"hash":"a","range":"00000000001799740800"},"reason":null,"at":"2027-01-15T08:00:00Z"}');
INSERT INTO changes VALUES (2, 1800000000000000, 'Series', 'set', 'null', '{"ttl_seconds":1296000,"hash_ttl_seconds":{},"age_from":"key","keep_last":null,"max_bytes":null,"expires_field":null,"grace_seconds":null,"roll_up_seconds":86400,"into":"Hourly","archive":null,"hash_partitions":[],"schedule":null,"delete_rate":null,"batch_size":null}');
INSERT INTO changes VALUES (3, 1800000000000000, 'Log', 'set', 'null', '{"ttl_seconds":null,"hash_ttl_seconds":{},"age_from":"key","keep_last":14,"max_bytes":1000000,"expires_field":null,"grace_seconds":null,"roll_up_seconds":null,"into":null,"archive":null,"hash_partitions":[],"schedule":null,"delete_rate":null,"batch_size":null}');
INSERT INTO changes VALUES (4, 1800000000000000, 'Old', 'set', 'null', '{"ttl_seconds":86400,"hash_ttl_seconds":{},"age_from":"key","keep_last":null,"max_bytes":null,"expires_field":null,"grace_seconds":null,"roll_up_seconds":null,"into":null,"archive":null,"hash_partitions":[],"schedule":null,"delete_rate":null,"batch_size":null}');
CREATE TABLE totals (schema INTEGER PRIMARY KEY, rows_reaped INTEGER NOT NULL, batches INTEGER NOT NULL);
INSERT INTO totals VALUES (2, 19, 1);
INSERT INTO totals VALUES (4, 2, 1);
INSERT INTO totals VALUES (5, 40, 1);
CREATE TABLE sweep_counters (schema INTEGER PRIMARY KEY, counters TEXT NOT NULL);
INSERT INTO sweep_counters VALUES (1, '{"passes":2,"failures":0,"failures_in_a_row":0,"exclusive_hold_us":0,"max_hold_us":0,"last_run_us":1800000000000000,"last_failure_us":0,"last_error":null,"last_archive_us":0,"archived_row_bytes":0}');
INSERT INTO sweep_counters VALUES (2, '{"passes":2,"failures":0,"failures_in_a_row":0,"exclusive_hold_us":1526,"max_hold_us":1526,"last_run_us":1800000000000000,"last_failure_us":0,"last_error":null,"last_archive_us":0,"archived_row_bytes":0}');
INSERT INTO sweep_counters VALUES (4, '{"passes":2,"failures":0,"failures_in_a_row":0,"exclusive_hold_us":1000,"max_hold_us":1000,"last_run_us":1800000000000000,"last_failure_us":0,"last_error":null,"last_archive_us":0,"archived_row_bytes":0}');
INSERT INTO sweep_counters VALUES (5, '{"passes":0,"failures":0,"failures_in_a_row":0,"exclusive_hold_us":575,"max_hold_us":575,"last_run_us":0,"last_failure_us":0,"last_error":null,"last_archive_us":0,"archived_row_bytes":0}');
INSERT INTO sweep_counters VALUES (6, '{"passes":2,"failures":0,"failures_in_a_row":0,"exclusive_hold_us":0,"max_hold_us":0,"last_run_us":1800000000000000,"last_failure_us":0,"last_error":null,"last_archive_us":0,"archived_row_bytes":0}');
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
INSERT INTO blocks VALUES (1, 1800000000000000, X'', 1798704000000000, X'', 15, 555, 114, 1);
INSERT INTO blocks VALUES (2, 1799991000000000, X'', 1799847000000000, X'', 17, 1028, 130, 2);
INSERT INTO blocks VALUES (3, 1799999999000000, X'', 1799999711000000, X'', 17, 637, 114, 3);
INSERT INTO blocks VALUES (6, 1798588800000000, X'', 1797033600000000, X'', 19, 1732, 232, 4);
CREATE TABLE block_bodies (id INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB NOT NULL);
INSERT INTO block_bodies VALUES (1, X'28B52FFD24D82D030052C71214A0A5E9F3383F1D810ADE53A34D9690B2D57F79AE89E335CE756E5C1B73C5B5628E5C237375ADE6CAB53267AE990E28798A86D4FBE8E54C129A033045434A8202213098206667D1BC57510900BA015411005402E094FB1866D18ACA0B2513045002B00A4206');
INSERT INTO block_bodies VALUES (2, X'28B52FFD24CCAD030032471415A0A739A61C77762471D5E1C9965EDA044556FFE8F2D8CABA24EB9EAC8BB26ECABA2F52CC212AEB5A656FF450F406964F39AA1BF8E49B412959DD402C0C8501C1278AFB07EA80FAAEA0BE8D9C6F62AB0B0F005809C8EA74AB167025159C807640183801ED4A91A5BB069802C800484006C8671CBB01');
INSERT INTO block_bodies VALUES (3, X'28B52FFD24B52D0300C2071314C0258D01CD4EB35FB19344924DA42C88D0EF090167C972B04868169E645F1A88B5CD384B85149B71CAA279BEB5656D6F278B2CA491475E56B9DDDD9D6DC639804140A02048963612D7360108005A89B8EA6ADD30823310150993CA0B25130450021C637F2F');
INSERT INTO block_bodies VALUES (4, X'28B52FFD64D802D50600220E2217A0256903F3383F1D128BFCA190C8EE253B49EBD5383502C5B66DFBF047179655556982CEF23446D29D7534F28421E15D3AAD6A385D7712648232EB38F0A5330E4FD626EB19B519F5D8AFE77F3D44AF47BC36E2F5D46B53AFC75E1B7B3DF7DADCEBC19E088508C5759E08C575599F10C6812742290205040103750780A1EE3018EA1291BAD871122300E020E020E0100CC8C376C141C03180AC0127C85084E282838083808380630099808380239A170072D248A11460A8D06B490001414083405BCA5C72E48F9464526130D5800ED3E0149035335006D76A4618');
INSERT INTO block_bodies VALUES (5, X'28B52FFD245F3D020054035B34302C31312C302C5B31302C31302C22222C66616C73655D5D0A5B3137393938323732315D0A5B313838382C315D0A5B5D0A5B5D0600B9042D4D57307B5401283923401D16A49F7F');
CREATE TABLE erased_bodies (
    schema INTEGER, first INTEGER, last INTEGER NOT NULL, body_bytes INTEGER NOT NULL, PRIMARY KEY (schema, first)
) WITHOUT ROWID;
INSERT INTO erased_bodies VALUES (5, 5, 5, 84);
CREATE TABLE inbox (
    id INTEGER PRIMARY KEY,  -- from 1, with no gaps, since the table is only ever cleared whole
    token INTEGER NOT NULL,  -- random, to tell whether a decoded copy is of this very delivery
    schema INTEGER NOT NULL, at INTEGER NOT NULL, rows INTEGER NOT NULL,
    body BLOB NOT NULL
);
INSERT INTO inbox VALUES (1, 2598250675912345766, 2, 1800000000000000, 2, X'28B52FFD2481250200A2440C11B025E910E408B894EC600D6EDEB753CD27DDA394524AF7984992282D602018020BB1B6C6F51E4A3B6FF10A7B5CD3D8C30600389C68F03C288E089E03020FA008E2E76628');
INSERT INTO inbox VALUES (2, 279794166663731509, 2, 1800000000000000, 2, X'28B52FFD2481350200A2C40C12B025E910E408B894ECC0A7B5CDFB76AAF9049D87524A29DD122649A2B48081A0083CC6DA1AD77B28EDBCC53BEC718D883D0C0600389C68F03C288E089E03020FA008E06B4EB7');
INSERT INTO inbox VALUES (3, 4479096475806562537, 2, 1800000000000000, 2, X'28B52FFD24A19D020002450E12B0271D8DD634A631018DDDA44C642FC6E146BFA0201436B897E5D5512D9F31CC662CEFA84A92B49C208AC138B2FCB48EDE015D3D16031D3909004F6500D30C53ED1F108B93BB55CD218A0C70DB00E01673FDCF');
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
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES ('schemas', 6);
INSERT INTO sqlite_sequence VALUES ('shapes', 13);
INSERT INTO sqlite_sequence VALUES ('block_bodies', 5);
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
