-- JSON: what the verification of the target's actions requires of a poll.
ALTER TABLE targets ADD COLUMN poll_check TEXT;

-- JSON: the `safety` settings and the state of their rules.
ALTER TABLE sources ADD COLUMN safety TEXT;

-- Only an action of a rollout or auto-assignment can have a row. `state` is JSON, and the other
-- columns repeat parts of it for queries.
CREATE TABLE action_safety (
    action_id INTEGER PRIMARY KEY,
    state TEXT NOT NULL,
    verification TEXT,
    omission TEXT
) STRICT;

-- The targets whose actions the scheduler has yet to exclude, as a JSON array of ids.
CREATE TABLE exclusion_chunks (
    source_id INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    number INTEGER NOT NULL,
    targets TEXT NOT NULL,
    PRIMARY KEY (source_id, number)
) STRICT;

-- JSON: the circuit breaker that the direct assignments of a set share.
CREATE TABLE set_breakers (
    set_id INTEGER PRIMARY KEY,
    tenant_id INTEGER NOT NULL,
    breaker TEXT NOT NULL
) STRICT;

-- JSON: the summary of the guards of a source or a set, while they can refuse an attempt.
CREATE TABLE gates (
    tenant_id INTEGER NOT NULL,
    source_id INTEGER UNIQUE,
    set_id INTEGER UNIQUE,
    gate TEXT NOT NULL
) STRICT;

INSERT INTO gates (tenant_id, source_id, gate)
SELECT tenant_id, id, '{"hold":{"paused":' || json_extract(pause, '$.at') || '}}' FROM sources WHERE status = 'paused';

INSERT INTO gates (tenant_id, source_id, gate)
SELECT tenant_id, id, '{"hold":"withdrawing"}' FROM sources
WHERE status IN ('stopping', 'deleting', 'deleted') AND done_up_to IS NOT NULL;
