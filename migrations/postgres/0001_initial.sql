-- Times are Unix microseconds. `seq` numbers follow commit order and are never reused.

CREATE TABLE counters (
    version         BIGINT NOT NULL, -- raised by every change of an endpoint or signing key
    last_event      BIGINT NOT NULL,
    last_delivery   BIGINT NOT NULL,
    last_audit      BIGINT NOT NULL,
    last_nonces     BIGINT NOT NULL,
    keys_version    BIGINT NOT NULL, -- the version at which the signing keys last changed
    clock           BIGINT NOT NULL
);
INSERT INTO counters VALUES (0, 0, 0, 0, 0, 0, 0);

CREATE TABLE event_types (
    seq             BIGINT PRIMARY KEY,
    name            TEXT NOT NULL UNIQUE,
    description     BYTEA NOT NULL
);

CREATE TABLE endpoints (
    seq             BIGINT PRIMARY KEY,
    id              TEXT NOT NULL UNIQUE,
    tenant          TEXT,
    version         BIGINT NOT NULL,
    part            BIGINT NOT NULL,
    silent_until    BIGINT NOT NULL,
    retires_at      BIGINT, -- when a replaced secret stops signing
    deleted_at      BIGINT,
    settings        TEXT NOT NULL, -- JSON
    sealed          BYTEA NOT NULL     -- URL, headers and secrets
);
CREATE INDEX endpoints_by_tenant ON endpoints (tenant, seq);
CREATE INDEX endpoints_by_version ON endpoints (version);
CREATE INDEX endpoints_retiring ON endpoints (seq, retires_at) WHERE retires_at IS NOT NULL;
CREATE INDEX endpoints_silent ON endpoints (silent_until, version)
    WHERE silent_until > 0 AND deleted_at IS NULL;
CREATE INDEX endpoints_deleted ON endpoints (deleted_at) WHERE deleted_at IS NOT NULL;

CREATE TABLE past_routing (
    endpoint_seq    BIGINT NOT NULL,
    version         BIGINT NOT NULL,
    routing         TEXT NOT NULL, -- JSON
    PRIMARY KEY (endpoint_seq, version)
);

-- Disables and deletes whose dead letters are not all marked yet.
CREATE TABLE cutoffs (
    endpoint_seq    BIGINT PRIMARY KEY,
    up_to           BIGINT NOT NULL,
    error           TEXT NOT NULL
);

CREATE TABLE endpoint_health (
    endpoint_seq    BIGINT PRIMARY KEY,
    last_success_at BIGINT,
    failing_since   BIGINT,
    hold_until      BIGINT
);

-- endpoint_seq 0 holds the sum over all endpoints, once an hour is over.
CREATE TABLE endpoint_hours (
    hour            BIGINT NOT NULL,
    endpoint_seq    BIGINT NOT NULL,
    successes       BIGINT NOT NULL,
    failures        BIGINT NOT NULL,
    total_latency   BIGINT NOT NULL,
    max_latency     BIGINT NOT NULL,
    PRIMARY KEY (hour, endpoint_seq)
);

CREATE TABLE dead_letter_alerts (
    endpoint_seq    BIGINT PRIMARY KEY,
    unreported      BIGINT NOT NULL,
    reported_at     BIGINT NOT NULL,
    delivery_id     TEXT NOT NULL,
    event_type      TEXT NOT NULL,
    error           TEXT NOT NULL
);
CREATE INDEX alerts_waiting ON dead_letter_alerts (reported_at) WHERE unreported > 0;

CREATE TABLE events (
    seq             BIGINT PRIMARY KEY,
    id              TEXT NOT NULL,
    event_type      TEXT NOT NULL,
    tenant          TEXT,
    version         BIGINT NOT NULL, -- of the endpoints that it was matched against
    size            BIGINT NOT NULL,
    test            BIGINT NOT NULL,
    audit_seq       BIGINT,
    created_at      BIGINT NOT NULL
);
CREATE UNIQUE INDEX events_by_id ON events (id);
CREATE INDEX events_by_type ON events (event_type, seq);
CREATE INDEX events_by_tenant ON events (tenant, seq) WHERE tenant IS NOT NULL;

CREATE TABLE payloads (
    event_seq       BIGINT PRIMARY KEY,
    data            BYTEA NOT NULL
);

-- status: 0 pending, 1 waiting for a retry, 2 success, 3 dead letter, 4 failed and not resumed.
CREATE TABLE deliveries (
    seq             BIGINT PRIMARY KEY,
    endpoint_seq    BIGINT NOT NULL,
    event_seq       BIGINT NOT NULL,
    event_type      TEXT NOT NULL,
    tenant          TEXT, -- the endpoint's
    status          BIGINT NOT NULL DEFAULT 0,
    attempts        BIGINT NOT NULL DEFAULT 0,
    failed_lookups  BIGINT NOT NULL DEFAULT 0,
    created_at      BIGINT NOT NULL,
    updated_at      BIGINT,
    next_attempt_at BIGINT,
    retry_of        TEXT,
    error           TEXT,
    binding         TEXT, -- JSON, while it waits for a retry
    attempt_log     TEXT NOT NULL DEFAULT '', -- one JSON array after another
    excerpts        TEXT DEFAULT ''   -- the same; NULL once erased
);
CREATE INDEX deliveries_by_endpoint ON deliveries (endpoint_seq, seq);
CREATE INDEX deliveries_by_event ON deliveries (event_seq, endpoint_seq);
CREATE INDEX deliveries_by_type ON deliveries (event_type, seq);
CREATE INDEX deliveries_by_tenant ON deliveries (tenant, seq) WHERE tenant IS NOT NULL;
CREATE INDEX deliveries_by_status ON deliveries (status, seq) WHERE status <> 2;
CREATE INDEX deliveries_queued ON deliveries (status, endpoint_seq, seq) WHERE status <> 2;
CREATE INDEX deliveries_due ON deliveries (endpoint_seq, next_attempt_at) WHERE status = 1;

CREATE TABLE audit_rows (
    seq             BIGINT PRIMARY KEY,
    id              TEXT NOT NULL,
    action          TEXT NOT NULL,
    actor           TEXT NOT NULL,
    username        TEXT,
    tenant          TEXT,
    event_id        TEXT,
    details         TEXT, -- JSON; NULL once erased
    created_at      BIGINT NOT NULL
);
CREATE INDEX audit_by_action ON audit_rows (action, seq);
CREATE INDEX audit_by_username ON audit_rows (username, seq) WHERE username IS NOT NULL;
CREATE INDEX audit_by_tenant ON audit_rows (tenant, seq) WHERE tenant IS NOT NULL;

CREATE TABLE api_keys (
    seq             BIGINT PRIMARY KEY,
    id              TEXT NOT NULL UNIQUE,
    name            TEXT NOT NULL,
    scope           TEXT NOT NULL,
    tenant          TEXT,
    secret_hash     TEXT NOT NULL UNIQUE,
    sealed          BYTEA NOT NULL, -- signed requests need the secret itself
    created_at      BIGINT NOT NULL
);

CREATE TABLE signing_keys (
    seq             BIGINT PRIMARY KEY,
    kid             TEXT NOT NULL,
    algorithm       TEXT NOT NULL,
    public_key      BYTEA NOT NULL,
    sealed          BYTEA NOT NULL,
    created_at      BIGINT NOT NULL,
    expires_at      BIGINT
);

-- One row for each commit that spent any.
CREATE TABLE nonces (
    seq             BIGINT PRIMARY KEY,
    hashes          BYTEA NOT NULL, -- eight bytes each
    expires_at      BIGINT NOT NULL
);
CREATE INDEX nonces_by_expiry ON nonces (expires_at);

CREATE TABLE idempotency_records (
    slot            BIGINT NOT NULL, -- half of the hash, which keeps the index small
    hash            TEXT NOT NULL,
    fingerprint     TEXT NOT NULL,
    status          BIGINT NOT NULL,
    sealed          BYTEA NOT NULL,
    expires_at      BIGINT NOT NULL
);
CREATE INDEX idempotency_by_slot ON idempotency_records (slot);
CREATE INDEX idempotency_by_expiry ON idempotency_records (expires_at);

CREATE TABLE tenant_writes (
    tenant          TEXT NOT NULL,
    expires_at      BIGINT NOT NULL
);
CREATE INDEX tenant_writes_by_tenant ON tenant_writes (tenant, expires_at);

-- Panel logins, and portal links that have not been opened.
CREATE TABLE panel_tokens (
    hash            TEXT NOT NULL PRIMARY KEY,
    kind            TEXT NOT NULL,
    key_id          TEXT NOT NULL,
    key_hash        TEXT NOT NULL, -- of the key's secret, so that a replaced admin key ends them
    tenant          TEXT,
    expires_at      BIGINT NOT NULL
);

CREATE TABLE nodes (
    id              TEXT PRIMARY KEY,
    address         TEXT NOT NULL,
    started_at      BIGINT NOT NULL,
    lease_until     BIGINT NOT NULL, -- by the database's clock
    leaving         BIGINT NOT NULL,
    acked_version   BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE partitions (
    part            BIGINT PRIMARY KEY,
    owner           TEXT,
    epoch           BIGINT NOT NULL
);
INSERT INTO partitions SELECT part, NULL, 0 FROM generate_series(0, 63) AS part;
