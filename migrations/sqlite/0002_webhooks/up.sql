CREATE TABLE webhooks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id INTEGER NOT NULL REFERENCES tenants,
    name TEXT NOT NULL,
    url TEXT NOT NULL,
    secret TEXT NOT NULL,
    -- A JSON array.
    topics TEXT NOT NULL,
    batch_seconds INTEGER NOT NULL,
    -- The message that is being delivered, kept so that each try sends the same.
    message_id TEXT,
    message TEXT,
    -- The end of a node's claim, or of the wait after a failure.
    not_before INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,
    last_error TEXT,
    delivered_at INTEGER,
    created_at INTEGER NOT NULL,
    created_by TEXT NOT NULL,
    modified_at INTEGER NOT NULL,
    modified_by TEXT NOT NULL,
    UNIQUE (tenant_id, name)
) STRICT;

-- What a webhook has yet to be told. With a foreign key, a batch of reports would wait for the
-- deletion of a webhook, and fail.
CREATE TABLE notices (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    webhook_id INTEGER NOT NULL,
    due_at INTEGER NOT NULL,
    -- JSON.
    notice TEXT NOT NULL
) STRICT;
CREATE INDEX notices_by_webhook ON notices (webhook_id, due_at);
