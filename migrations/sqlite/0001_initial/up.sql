-- Times are epoch milliseconds. Keep this file in step with its twin for the other database.

CREATE TABLE tenants (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    -- Goes up with each change of settings or catalogue, which tells nodes that their copy is stale.
    revision INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE users (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id INTEGER NOT NULL REFERENCES tenants,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    password_hash TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    created_by TEXT NOT NULL,
    modified_at INTEGER NOT NULL,
    modified_by TEXT NOT NULL,
    UNIQUE (tenant_id, name)
) STRICT;

CREATE TABLE api_tokens (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id INTEGER NOT NULL REFERENCES tenants,
    user_id INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    token_hash TEXT NOT NULL UNIQUE,
    created_at INTEGER NOT NULL,
    expires_at INTEGER
) STRICT;

-- It names users, targets and actions without referring to them, so it outlives them.
CREATE TABLE trail (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id INTEGER NOT NULL,
    recorded_at INTEGER NOT NULL,
    user_name TEXT NOT NULL,
    token_name TEXT,
    address TEXT,
    operation TEXT NOT NULL,
    path TEXT NOT NULL,
    details TEXT,
    action_count INTEGER NOT NULL
) STRICT;

CREATE TABLE trail_actions (
    entry_id INTEGER NOT NULL,
    action_id INTEGER NOT NULL,
    controller_id TEXT NOT NULL,
    set_id INTEGER NOT NULL,
    PRIMARY KEY (entry_id, action_id)
) STRICT, WITHOUT ROWID;

-- Sign-ins to the console, by the hash of their cookie.
CREATE TABLE sessions (
    token_hash TEXT PRIMARY KEY,
    user_id INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    expires_at INTEGER NOT NULL
) STRICT;

CREATE TABLE settings (
    tenant_id INTEGER NOT NULL REFERENCES tenants,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    created_by TEXT NOT NULL,
    modified_at INTEGER NOT NULL,
    modified_by TEXT NOT NULL,
    PRIMARY KEY (tenant_id, key)
) STRICT;

CREATE TABLE module_types (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id INTEGER NOT NULL REFERENCES tenants,
    key TEXT NOT NULL,
    name TEXT NOT NULL,
    description TEXT,
    colour TEXT,
    deleted INTEGER NOT NULL,
    min_artifacts INTEGER NOT NULL,
    max_assignments INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    created_by TEXT NOT NULL,
    modified_at INTEGER NOT NULL,
    modified_by TEXT NOT NULL,
    UNIQUE (tenant_id, key),
    UNIQUE (tenant_id, name)
) STRICT;

CREATE TABLE set_types (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id INTEGER NOT NULL REFERENCES tenants,
    key TEXT NOT NULL,
    name TEXT NOT NULL,
    description TEXT,
    colour TEXT,
    deleted INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    created_by TEXT NOT NULL,
    modified_at INTEGER NOT NULL,
    modified_by TEXT NOT NULL,
    UNIQUE (tenant_id, key),
    UNIQUE (tenant_id, name)
) STRICT;

CREATE TABLE set_type_slots (
    set_type_id INTEGER NOT NULL REFERENCES set_types ON DELETE CASCADE,
    module_type_id INTEGER NOT NULL REFERENCES module_types,
    mandatory INTEGER NOT NULL,
    PRIMARY KEY (set_type_id, module_type_id)
) STRICT;

CREATE TABLE target_types (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id INTEGER NOT NULL REFERENCES tenants,
    key TEXT NOT NULL,
    name TEXT NOT NULL,
    description TEXT,
    colour TEXT,
    deleted INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    created_by TEXT NOT NULL,
    modified_at INTEGER NOT NULL,
    modified_by TEXT NOT NULL,
    UNIQUE (tenant_id, key),
    UNIQUE (tenant_id, name)
) STRICT;

CREATE TABLE compatible_types (
    target_type_id INTEGER NOT NULL REFERENCES target_types ON DELETE CASCADE,
    set_type_id INTEGER NOT NULL REFERENCES set_types ON DELETE CASCADE,
    PRIMARY KEY (target_type_id, set_type_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE modules (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id INTEGER NOT NULL REFERENCES tenants,
    type_id INTEGER NOT NULL REFERENCES module_types,
    name TEXT NOT NULL,
    version TEXT NOT NULL,
    description TEXT,
    vendor TEXT,
    locked INTEGER NOT NULL DEFAULT FALSE,
    deleted INTEGER NOT NULL DEFAULT FALSE,
    created_at INTEGER NOT NULL,
    created_by TEXT NOT NULL,
    modified_at INTEGER NOT NULL,
    modified_by TEXT NOT NULL,
    UNIQUE (type_id, name, version)
) STRICT;

CREATE TABLE artifacts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id INTEGER NOT NULL REFERENCES tenants,
    module_id INTEGER NOT NULL REFERENCES modules ON DELETE CASCADE,
    filename TEXT NOT NULL,
    size INTEGER NOT NULL,
    md5 TEXT NOT NULL,
    sha1 TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    created_by TEXT NOT NULL,
    modified_at INTEGER NOT NULL,
    modified_by TEXT NOT NULL,
    UNIQUE (module_id, filename)
) STRICT;
CREATE INDEX artifacts_by_content ON artifacts (sha256);

CREATE TABLE sets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id INTEGER NOT NULL REFERENCES tenants,
    type_id INTEGER NOT NULL REFERENCES set_types,
    name TEXT NOT NULL,
    version TEXT NOT NULL,
    description TEXT,
    migration_step INTEGER NOT NULL,
    locked INTEGER NOT NULL DEFAULT FALSE,
    deleted INTEGER NOT NULL DEFAULT FALSE,
    valid INTEGER NOT NULL DEFAULT TRUE,
    created_at INTEGER NOT NULL,
    created_by TEXT NOT NULL,
    modified_at INTEGER NOT NULL,
    modified_by TEXT NOT NULL,
    UNIQUE (type_id, name, version)
) STRICT;

CREATE TABLE set_modules (
    set_id INTEGER NOT NULL REFERENCES sets ON DELETE CASCADE,
    module_id INTEGER NOT NULL REFERENCES modules,
    PRIMARY KEY (set_id, module_id)
) STRICT;
CREATE INDEX set_modules_by_module ON set_modules (module_id);

CREATE TABLE module_metadata (
    module_id INTEGER NOT NULL REFERENCES modules ON DELETE CASCADE,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    target_visible INTEGER NOT NULL,
    PRIMARY KEY (module_id, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE set_metadata (
    set_id INTEGER NOT NULL REFERENCES sets ON DELETE CASCADE,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (set_id, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE set_tags (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id INTEGER NOT NULL REFERENCES tenants,
    name TEXT NOT NULL,
    description TEXT,
    colour TEXT,
    created_at INTEGER NOT NULL,
    created_by TEXT NOT NULL,
    modified_at INTEGER NOT NULL,
    modified_by TEXT NOT NULL,
    UNIQUE (tenant_id, name)
) STRICT;

CREATE TABLE tagged_sets (
    set_id INTEGER NOT NULL REFERENCES sets ON DELETE CASCADE,
    tag_id INTEGER NOT NULL REFERENCES set_tags ON DELETE CASCADE,
    PRIMARY KEY (set_id, tag_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX tagged_sets_by_tag ON tagged_sets (tag_id);

-- Immutable, and shared by every action that has the same rules from the same source.
CREATE TABLE policies (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id INTEGER NOT NULL REFERENCES tenants,
    digest TEXT NOT NULL,
    source TEXT NOT NULL,
    rules TEXT NOT NULL,
    UNIQUE (tenant_id, digest)
) STRICT;

-- Targets and actions declare no foreign key to a tenant, type, set, policy or source: on PostgreSQL
-- every write would then lock the one row that the whole fleet shares.
CREATE TABLE targets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id INTEGER NOT NULL,
    controller_id TEXT NOT NULL,
    name TEXT NOT NULL,
    description TEXT,
    group_name TEXT,
    type_id INTEGER,
    token TEXT NOT NULL,
    status TEXT NOT NULL,
    -- What the next poll is answered with, as JSON.
    offer TEXT,
    assigned_set_id INTEGER,
    installed_set_id INTEGER,
    installed_action_id INTEGER,
    installed_device_id INTEGER,
    installed_at INTEGER,
    request_attributes INTEGER NOT NULL,
    auto_confirm TEXT,
    newest_action_id INTEGER,
    action_count INTEGER NOT NULL DEFAULT 0,
    created_at INTEGER NOT NULL,
    created_by TEXT NOT NULL,
    modified_at INTEGER NOT NULL,
    modified_by TEXT NOT NULL,
    UNIQUE (tenant_id, controller_id)
) STRICT;
-- Queries compare text in lower case. The last column gives a list its order, or the planner would pass it over.
CREATE INDEX targets_by_folded_id ON targets (tenant_id, lower(controller_id), controller_id);

-- Written behind, and narrow, because every poll changes it.
CREATE TABLE sightings (
    target_id INTEGER PRIMARY KEY REFERENCES targets ON DELETE CASCADE,
    polled_at INTEGER,
    address TEXT,
    downloaded_at INTEGER
) STRICT;

CREATE TABLE attributes (
    target_id INTEGER NOT NULL REFERENCES targets ON DELETE CASCADE,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (target_id, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE target_metadata (
    target_id INTEGER NOT NULL REFERENCES targets ON DELETE CASCADE,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (target_id, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE target_tags (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id INTEGER NOT NULL REFERENCES tenants,
    name TEXT NOT NULL,
    description TEXT,
    colour TEXT,
    created_at INTEGER NOT NULL,
    created_by TEXT NOT NULL,
    modified_at INTEGER NOT NULL,
    modified_by TEXT NOT NULL,
    UNIQUE (tenant_id, name)
) STRICT;

CREATE TABLE tagged_targets (
    target_id INTEGER NOT NULL REFERENCES targets ON DELETE CASCADE,
    tag_id INTEGER NOT NULL REFERENCES target_tags ON DELETE CASCADE,
    PRIMARY KEY (target_id, tag_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX tagged_targets_by_tag ON tagged_targets (tag_id);

-- Targets that auto-assignments and dynamic rollouts have yet to look at.
CREATE TABLE changed_targets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    target_id INTEGER NOT NULL
) STRICT;

-- Sets that a target is not to be given automatically, although it has no action for them.
CREATE TABLE passed_sets (
    target_id INTEGER NOT NULL REFERENCES targets ON DELETE CASCADE,
    set_id INTEGER NOT NULL,
    PRIMARY KEY (target_id, set_id)
) STRICT, WITHOUT ROWID;

-- Rollouts and auto-assignments. Timing, dynamic, counts and breaker are JSON.
CREATE TABLE sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id INTEGER NOT NULL REFERENCES tenants,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    description TEXT,
    decided_by TEXT,
    approval_remark TEXT,
    query TEXT NOT NULL,
    set_id INTEGER NOT NULL,
    migration_step INTEGER NOT NULL,
    weight INTEGER NOT NULL,
    timing TEXT NOT NULL,
    confirmation_required INTEGER NOT NULL,
    start_at INTEGER,
    dynamic TEXT,
    policy_id INTEGER,
    status TEXT NOT NULL,
    total_targets INTEGER NOT NULL,
    counts TEXT NOT NULL,
    breaker TEXT NOT NULL,
    breaker_open INTEGER NOT NULL,
    done_up_to INTEGER,
    search_at INTEGER,
    due_at INTEGER,
    created_at INTEGER NOT NULL,
    created_by TEXT NOT NULL,
    modified_at INTEGER NOT NULL,
    modified_by TEXT NOT NULL
) STRICT;
CREATE INDEX sources_due ON sources (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX sources_by_status ON sources (status);

-- Changed only under the lock of their rollout. Definition and counts are JSON.
CREATE TABLE rollout_groups (
    id INTEGER PRIMARY KEY,
    source_id INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    name TEXT NOT NULL,
    description TEXT,
    definition TEXT NOT NULL,
    status TEXT NOT NULL,
    total_targets INTEGER NOT NULL,
    counts TEXT NOT NULL,
    slices INTEGER NOT NULL,
    slices_scheduled INTEGER NOT NULL,
    slices_started INTEGER NOT NULL
) STRICT;
CREATE INDEX rollout_groups_by_source ON rollout_groups (source_id);

CREATE TABLE group_slices (
    group_id INTEGER NOT NULL REFERENCES rollout_groups ON DELETE CASCADE,
    number INTEGER NOT NULL,
    -- A JSON array of target ids.
    targets TEXT NOT NULL,
    PRIMARY KEY (group_id, number)
) STRICT;

CREATE TABLE target_filters (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant_id INTEGER NOT NULL REFERENCES tenants,
    name TEXT NOT NULL,
    query TEXT NOT NULL,
    -- Its auto-assignment, which counts only until that is deleted.
    source_id INTEGER,
    created_at INTEGER NOT NULL,
    created_by TEXT NOT NULL,
    modified_at INTEGER NOT NULL,
    modified_by TEXT NOT NULL,
    UNIQUE (tenant_id, name)
) STRICT;

-- The one counter for action ids and device-facing ids.
CREATE TABLE action_ids (last INTEGER NOT NULL) STRICT;
INSERT INTO action_ids VALUES (0);

-- Actions and their log are written and erased only under the lock of their target. Foreign keys
-- would check that again for each row, which is a fifth of the time of a rollout on PostgreSQL.
CREATE TABLE actions (
    id INTEGER PRIMARY KEY,
    tenant_id INTEGER NOT NULL,
    target_id INTEGER NOT NULL,
    set_id INTEGER NOT NULL,
    source_id INTEGER,
    group_id INTEGER,
    migration_step INTEGER NOT NULL,
    weight INTEGER NOT NULL,
    force_type TEXT NOT NULL,
    force_time INTEGER,
    maintenance_window TEXT,
    status TEXT NOT NULL,
    ended INTEGER NOT NULL,
    -- The state of an action that has not ended, as JSON.
    phase TEXT,
    -- The latest attempt's id, once it differs from the action's.
    device_id INTEGER,
    last_status_code INTEGER,
    policy_id INTEGER,
    retry_state TEXT,
    retry_count INTEGER NOT NULL,
    automatic_retries INTEGER NOT NULL,
    deadline_from INTEGER,
    last_retry_code INTEGER,
    next_retry_at INTEGER,
    -- Of the latest failure, while the action is being retried, or has failed as its target's newest.
    failure_cause TEXT,
    failure_code INTEGER,
    -- When a timeout or deadline has to be looked at.
    due_at INTEGER,
    log_length INTEGER NOT NULL,
    log_newest TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    created_by TEXT NOT NULL,
    modified_at INTEGER NOT NULL,
    modified_by TEXT NOT NULL
) STRICT;
CREATE INDEX actions_by_target ON actions (target_id, ended);
CREATE INDEX actions_by_source ON actions (source_id, id) WHERE source_id IS NOT NULL;
CREATE INDEX actions_failing ON actions (tenant_id, failure_cause, failure_code, status)
    WHERE failure_cause IS NOT NULL;
CREATE INDEX actions_due ON actions (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE action_log (
    action_id INTEGER NOT NULL,
    number INTEGER NOT NULL,
    entry_type TEXT NOT NULL,
    reported_at INTEGER NOT NULL,
    device_time INTEGER,
    attempt INTEGER,
    code INTEGER,
    -- A JSON array of lines.
    details TEXT NOT NULL,
    PRIMARY KEY (action_id, number)
) STRICT, WITHOUT ROWID;

-- Only an action that has failed has rows here.
CREATE TABLE attempts (
    device_id INTEGER PRIMARY KEY,
    tenant_id INTEGER NOT NULL,
    action_id INTEGER NOT NULL REFERENCES actions ON DELETE CASCADE,
    number INTEGER NOT NULL,
    ended_at INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    code INTEGER,
    cause TEXT,
    message TEXT,
    delay INTEGER,
    only_skipped INTEGER NOT NULL,
    retried_by TEXT,
    retried_at INTEGER,
    reason TEXT
) STRICT;
CREATE INDEX attempts_by_action ON attempts (action_id);
CREATE INDEX attempts_by_time ON attempts (tenant_id, ended_at, outcome, cause, code);

CREATE TABLE idempotency_keys (
    tenant_id INTEGER NOT NULL REFERENCES tenants,
    key TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    -- The answer, or how far a request that runs in slices has come.
    record TEXT,
    created_at INTEGER NOT NULL,
    PRIMARY KEY (tenant_id, key)
) STRICT;
CREATE INDEX idempotency_keys_by_age ON idempotency_keys (created_at);
