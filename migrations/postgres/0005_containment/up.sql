-- JSON: what the verification of the target's actions requires of a poll.
ALTER TABLE targets ADD COLUMN poll_check TEXT;

-- JSON: the `safety` settings and the state of their rules.
ALTER TABLE sources ADD COLUMN safety TEXT;

-- Only an action of a rollout or auto-assignment can have a row. `state` is JSON, and the other
-- columns repeat parts of it for queries.
CREATE TABLE action_safety (
    action_id BIGINT PRIMARY KEY,
    state TEXT NOT NULL,
    verification TEXT,
    omission TEXT
);

-- The targets whose actions the scheduler has yet to exclude, as a JSON array of ids.
CREATE TABLE exclusion_chunks (
    source_id BIGINT NOT NULL REFERENCES sources ON DELETE CASCADE,
    number INTEGER NOT NULL,
    targets TEXT NOT NULL,
    PRIMARY KEY (source_id, number)
);

-- JSON: the circuit breaker that the direct assignments of a set share.
CREATE TABLE set_breakers (
    set_id BIGINT PRIMARY KEY,
    tenant_id BIGINT NOT NULL,
    breaker TEXT NOT NULL
);

-- JSON: the summary of the guards of a source or a set, while they can refuse an attempt.
CREATE TABLE gates (
    tenant_id BIGINT NOT NULL,
    source_id BIGINT UNIQUE,
    set_id BIGINT UNIQUE,
    gate TEXT NOT NULL
);

INSERT INTO gates (tenant_id, source_id, gate)
SELECT tenant_id, id, '{"hold":{"paused":' || (CAST(pause AS jsonb) #>> '{at}') || '}}' FROM sources WHERE status = 'paused';

INSERT INTO gates (tenant_id, source_id, gate)
SELECT tenant_id, id, '{"hold":"withdrawing"}' FROM sources
WHERE status IN ('stopping', 'deleting', 'deleted') AND done_up_to IS NOT NULL;
