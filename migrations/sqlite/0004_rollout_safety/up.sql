-- JSON: the source whose pause withholds the offer.
ALTER TABLE targets ADD COLUMN offer_gate TEXT;
ALTER TABLE targets ADD COLUMN installed_uncertain INTEGER NOT NULL DEFAULT FALSE;
-- JSON: what is needed to interpret later reports. The next two columns repeat the sets that it names.
ALTER TABLE targets ADD COLUMN install_record TEXT;
ALTER TABLE targets ADD COLUMN previous_set_id INTEGER;
ALTER TABLE targets ADD COLUMN unreported_set_id INTEGER;
CREATE INDEX targets_uncertain ON targets (unreported_set_id) WHERE installed_uncertain;

-- A poll that finds this value computes the offer again, and stores it with its gate.
UPDATE targets SET offer = '"held"' WHERE offer IS NOT NULL;

ALTER TABLE attempts DROP COLUMN only_skipped;

-- Pause and skip_reassigned are JSON.
ALTER TABLE sources ADD COLUMN pause TEXT;
ALTER TABLE sources ADD COLUMN reinstall INTEGER NOT NULL DEFAULT FALSE;
ALTER TABLE sources ADD COLUMN skip_reassigned TEXT;
ALTER TABLE rollout_groups ADD COLUMN acknowledged_failures INTEGER NOT NULL DEFAULT 0;
ALTER TABLE rollout_groups ADD COLUMN acknowledged_at INTEGER NOT NULL DEFAULT 0;

-- The reason of an existing pause follows from the latest group that has started.
UPDATE sources SET pause = '{"reason":"' || coalesce((
    SELECT CASE
        WHEN status = 'error' THEN 'errorThreshold'
        WHEN definition ->> '$.rules.on_success' = 'PAUSE' AND (status = 'finished'
            OR (counts ->> '$.finished') * 100
                >= (definition ->> '$.rules.success_percent') * total_targets)
            THEN 'successAction'
    END
    FROM rollout_groups WHERE source_id = sources.id AND status NOT IN ('ready', 'scheduled')
    ORDER BY id DESC LIMIT 1
), 'operator') || '","at":' || modified_at || '}'
WHERE status = 'paused';

-- A running rollout with a failed group has been resumed.
UPDATE rollout_groups
SET acknowledged_failures = (counts ->> '$.error'), acknowledged_at = sources.modified_at
FROM (SELECT id AS source, modified_at FROM sources WHERE status = 'running') AS sources
WHERE sources.source = source_id AND status = 'error';

UPDATE sources SET counts = json_set(counts,
    '$.canceling_unfetched', unfetched.total, '$.retrying', (counts ->> '$.retrying') - unfetched.retrying)
FROM (
    SELECT source_id AS id, count(*) AS total, count(*) FILTER (WHERE retry_count > 0) AS retrying
    FROM actions WHERE status = 'canceling' AND phase NOT LIKE '%"begun_at"%' GROUP BY source_id
) AS unfetched
WHERE unfetched.id = sources.id;
UPDATE rollout_groups SET counts = json_set(counts,
    '$.canceling_unfetched', unfetched.total, '$.retrying', (counts ->> '$.retrying') - unfetched.retrying)
FROM (
    SELECT group_id AS id, count(*) AS total, count(*) FILTER (WHERE retry_count > 0) AS retrying
    FROM actions WHERE status = 'canceling' AND phase NOT LIKE '%"begun_at"%' GROUP BY group_id
) AS unfetched
WHERE unfetched.id = rollout_groups.id;

-- The new rules may let a source move on, or require a periodic search.
UPDATE sources SET due_at = 0 WHERE status = 'running';

-- Goes up when one of a tenant's sources starts or stops withholding its offers. It is not part of
-- `tenants`, whose row is locked before targets, because a device's report can pause a rollout.
CREATE TABLE hold_revisions (
    tenant_id INTEGER PRIMARY KEY,
    revision INTEGER NOT NULL
) STRICT;

-- The periods in which some node was serving. They are recorded only while an action has a timer.
CREATE TABLE uptime (
    started_at INTEGER PRIMARY KEY,
    ended_at INTEGER NOT NULL
) STRICT;

-- The artifact or its module has been deleted, and its file is kept for updates that need it.
ALTER TABLE artifacts ADD COLUMN retained INTEGER NOT NULL DEFAULT FALSE;
-- The artifact itself has been deleted. Its row goes together with its file.
ALTER TABLE artifacts ADD COLUMN unlisted INTEGER NOT NULL DEFAULT FALSE;
CREATE INDEX artifacts_retained ON artifacts (tenant_id) WHERE retained;
