-- How many targets and actions there are in each state: the sum of a state's rows. A change adds
-- rows, so no two transactions wait for each other here, and a background loop folds them.
CREATE TABLE tallies (
    tenant_id BIGINT NOT NULL,
    -- The table whose rows are counted. The next four columns are those of that table.
    subject TEXT COLLATE "C" NOT NULL,
    status TEXT COLLATE "C" NOT NULL,
    ended BOOLEAN NOT NULL,
    retry_state TEXT COLLATE "C",
    set_id BIGINT,
    amount BIGINT NOT NULL
);

INSERT INTO tallies
SELECT tenant_id, 'targets', status, FALSE, NULL, NULL, count(*) FROM targets GROUP BY tenant_id, status;
INSERT INTO tallies
SELECT tenant_id, 'actions', status, ended, retry_state, set_id, count(*) FROM actions
GROUP BY tenant_id, status, ended, retry_state, set_id;
