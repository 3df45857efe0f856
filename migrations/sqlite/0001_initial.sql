-- Times are Unix microseconds. `seq` numbers follow commit order and are never reused.

CREATE TABLE counters (
    version         INTEGER NOT NULL, -- raised by every change of an endpoint or signing key
    last_event      INTEGER NOT NULL,
    last_delivery   INTEGER NOT NULL,
    last_audit      INTEGER NOT NULL,
    last_nonces     INTEGER NOT NULL,
    keys_version    INTEGER NOT NULL, -- the version at which the signing keys last changed
    clock           INTEGER NOT NULL
);
INSERT INTO counters VALUES (0, 0, 0, 0, 0, 0, 0);

CREATE TABLE event_types (
    seq             INTEGER PRIMARY KEY,
    name            TEXT NOT NULL UNIQUE,
    description     BLOB NOT NULL
);

CREATE TABLE endpoints (
    seq             INTEGER PRIMARY KEY,
    id              TEXT NOT NULL UNIQUE,
    tenant          TEXT,
    version         INTEGER NOT NULL,
    part            INTEGER NOT NULL,
    silent_until    INTEGER NOT NULL,
    retires_at      INTEGER,          -- when a replaced secret stops signing
    deleted_at      INTEGER,
    settings        TEXT NOT NULL,    -- JSON
    sealed          BLOB NOT NULL     -- URL, headers and secrets
);
CREATE INDEX endpoints_by_tenant ON endpoints (tenant, seq);
CREATE INDEX endpoints_by_version ON endpoints (version);
CREATE INDEX endpoints_retiring ON endpoints (seq, retires_at) WHERE retires_at IS NOT NULL;
CREATE INDEX endpoints_silent ON endpoints (silent_until, version)
    WHERE silent_until > 0 AND deleted_at IS NULL;
CREATE INDEX endpoints_deleted ON endpoints (deleted_at) WHERE deleted_at IS NOT NULL;

CREATE TABLE past_routing (
    endpoint_seq    INTEGER NOT NULL,
    version         INTEGER NOT NULL,
    routing         TEXT NOT NULL,    -- JSON
    PRIMARY KEY (endpoint_seq, version)
) WITHOUT ROWID;

-- Disables and deletes whose dead letters are not all marked yet.
CREATE TABLE cutoffs (
    endpoint_seq    INTEGER PRIMARY KEY,
    up_to           INTEGER NOT NULL,
    error           TEXT NOT NULL
);

CREATE TABLE endpoint_health (
    endpoint_seq    INTEGER PRIMARY KEY,
    last_success_at INTEGER,
    failing_since   INTEGER,
    hold_until      INTEGER
);

-- endpoint_seq 0 holds the sum over all endpoints, once an hour is over.
CREATE TABLE endpoint_hours (
    hour            INTEGER NOT NULL,
    endpoint_seq    INTEGER NOT NULL,
    successes       INTEGER NOT NULL,
    failures        INTEGER NOT NULL,
    total_latency   INTEGER NOT NULL,
    max_latency     INTEGER NOT NULL,
    PRIMARY KEY (hour, endpoint_seq)
) WITHOUT ROWID;

CREATE TABLE dead_letter_alerts (
    endpoint_seq    INTEGER PRIMARY KEY,
    unreported      INTEGER NOT NULL,
    reported_at     INTEGER NOT NULL,
    delivery_id     TEXT NOT NULL,
    event_type      TEXT NOT NULL,
    error           TEXT NOT NULL
);
CREATE INDEX alerts_waiting ON dead_letter_alerts (reported_at) WHERE unreported > 0;

CREATE TABLE events (
    seq             INTEGER PRIMARY KEY,
    id              TEXT NOT NULL,
    event_type      TEXT NOT NULL,
    tenant          TEXT,
    version         INTEGER NOT NULL, -- of the endpoints that it was matched against
    size            INTEGER NOT NULL,
    test            INTEGER NOT NULL,
    audit_seq       INTEGER,
    created_at      INTEGER NOT NULL
);
CREATE UNIQUE INDEX events_by_id ON events (id);
CREATE INDEX events_by_type ON events (event_type);
CREATE INDEX events_by_tenant ON events (tenant) WHERE tenant IS NOT NULL;

CREATE TABLE payloads (
    event_seq       INTEGER PRIMARY KEY,
    data            BLOB NOT NULL
);

-- status: 0 pending, 1 waiting for a retry, 2 success, 3 dead letter, 4 failed and not resumed.
CREATE TABLE deliveries (
    seq             INTEGER PRIMARY KEY,
    endpoint_seq    INTEGER NOT NULL,
    event_seq       INTEGER NOT NULL,
    event_type      TEXT NOT NULL,
    tenant          TEXT,             -- the endpoint's
    status          INTEGER NOT NULL DEFAULT 0,
    attempts        INTEGER NOT NULL DEFAULT 0,
    failed_lookups  INTEGER NOT NULL DEFAULT 0,
    created_at      INTEGER NOT NULL,
    updated_at      INTEGER,
    next_attempt_at INTEGER,
    retry_of        TEXT,
    error           TEXT,
    binding         TEXT,             -- JSON, while it waits for a retry
    attempt_log     TEXT NOT NULL DEFAULT '', -- one JSON array after another
    excerpts        TEXT DEFAULT ''   -- the same; NULL once erased
);
CREATE INDEX deliveries_by_endpoint ON deliveries (endpoint_seq);
CREATE INDEX deliveries_by_event ON deliveries (event_seq, endpoint_seq);
CREATE INDEX deliveries_by_type ON deliveries (event_type);
CREATE INDEX deliveries_by_tenant ON deliveries (tenant) WHERE tenant IS NOT NULL;
CREATE INDEX deliveries_by_status ON deliveries (status) WHERE status <> 2;
CREATE INDEX deliveries_queued ON deliveries (status, endpoint_seq) WHERE status <> 2;
CREATE INDEX deliveries_due ON deliveries (endpoint_seq, next_attempt_at) WHERE status = 1;

CREATE TABLE audit_rows (
    seq             INTEGER PRIMARY KEY,
    id              TEXT NOT NULL,
    action          TEXT NOT NULL,
    actor           TEXT NOT NULL,
    username        TEXT,
    tenant          TEXT,
    event_id        TEXT,
    details         TEXT,             -- JSON; NULL once erased
    created_at      INTEGER NOT NULL
);
CREATE INDEX audit_by_action ON audit_rows (action);
CREATE INDEX audit_by_username ON audit_rows (username) WHERE username IS NOT NULL;
CREATE INDEX audit_by_tenant ON audit_rows (tenant) WHERE tenant IS NOT NULL;

CREATE TABLE api_keys (
    seq             INTEGER PRIMARY KEY,
    id              TEXT NOT NULL UNIQUE,
    name            TEXT NOT NULL,
    scope           TEXT NOT NULL,
    tenant          TEXT,
    secret_hash     TEXT NOT NULL UNIQUE,
    sealed          BLOB NOT NULL,    -- signed requests need the secret itself
    created_at      INTEGER NOT NULL
);

CREATE TABLE signing_keys (
    seq             INTEGER PRIMARY KEY,
    kid             TEXT NOT NULL,
    algorithm       TEXT NOT NULL,
    public_key      BLOB NOT NULL,
    sealed          BLOB NOT NULL,
    created_at      INTEGER NOT NULL,
    expires_at      INTEGER
);

-- One row for each commit that spent any.
CREATE TABLE nonces (
    seq             INTEGER PRIMARY KEY,
    hashes          BLOB NOT NULL, -- eight bytes each
    expires_at      INTEGER NOT NULL
);
CREATE INDEX nonces_by_expiry ON nonces (expires_at);

CREATE TABLE idempotency_records (
    slot            INTEGER NOT NULL, -- half of the hash, which keeps the index small
    hash            TEXT NOT NULL,
    fingerprint     TEXT NOT NULL,
    status          INTEGER NOT NULL,
    sealed          BLOB NOT NULL,
    expires_at      INTEGER NOT NULL
);
CREATE INDEX idempotency_by_slot ON idempotency_records (slot);
CREATE INDEX idempotency_by_expiry ON idempotency_records (expires_at);

CREATE TABLE tenant_writes (
    tenant          TEXT NOT NULL,
    expires_at      INTEGER NOT NULL
);
CREATE INDEX tenant_writes_by_tenant ON tenant_writes (tenant, expires_at);

-- Panel logins, and portal links that have not been opened.
CREATE TABLE panel_tokens (
    hash            TEXT NOT NULL PRIMARY KEY,
    kind            TEXT NOT NULL,
    key_id          TEXT NOT NULL,
    key_hash        TEXT NOT NULL,    -- of the key's secret, so that a replaced admin key ends them
    tenant          TEXT,
    expires_at      INTEGER NOT NULL
);
