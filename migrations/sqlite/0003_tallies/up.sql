-- How many targets and actions there are in each state: the sum of a state's rows. A change adds
-- rows, so no two transactions wait for each other here, and a background loop folds them.
CREATE TABLE tallies (
    tenant_id INTEGER NOT NULL,
    -- The table whose rows are counted. The next four columns are those of that table.
    subject TEXT NOT NULL,
    status TEXT NOT NULL,
    ended INTEGER NOT NULL,
    retry_state TEXT,
    set_id INTEGER,
    amount INTEGER NOT NULL
) STRICT;

INSERT INTO tallies
SELECT tenant_id, 'targets', status, FALSE, NULL, NULL, count(*) FROM targets GROUP BY tenant_id, status;
INSERT INTO tallies
SELECT tenant_id, 'actions', status, ended, retry_state, set_id, count(*) FROM actions
GROUP BY tenant_id, status, ended, retry_state, set_id;

-- Left to guess, the planner takes a tenant for ten targets, and reads a whole fleet through its index.
ANALYZE sqlite_schema;
DELETE FROM sqlite_stat1 WHERE tbl = 'targets';
INSERT INTO sqlite_stat1 VALUES
    ('targets', 'sqlite_autoindex_targets_1', '1000000 1000000 1'),
    ('targets', 'targets_by_folded_id', '1000000 1000000 1 1');
ANALYZE sqlite_schema;
