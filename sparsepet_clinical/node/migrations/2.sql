-- Version 2 of the ledger, made from version 1. A `_s` column is a reading of `counters.running_s`. Lists are JSON.

CREATE TABLE counters (
    running_s REAL NOT NULL,  -- how long the node has run in all, which no setting of the clock changes
    last_job INTEGER NOT NULL  -- so that no number is used again after retention has removed its job
);
INSERT INTO counters SELECT 0, coalesce(max(id), 0) FROM jobs;

-- `instances.conflicting` is now 0 for the copy in use, 1 for one that awaits a choice, and 2 for one set aside.
-- `series.n_conflicts` counts those that await a choice.
ALTER TABLE series ADD revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE series ADD n_bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE series ADD touched_s REAL NOT NULL DEFAULT 0;
ALTER TABLE series ADD reason TEXT;  -- why no job takes it, should none

CREATE TABLE origins (
    series INTEGER NOT NULL REFERENCES series ON DELETE CASCADE,
    sender TEXT NOT NULL,
    called TEXT NOT NULL,  -- the AE title that the sender asked for
    UNIQUE (series, sender, called)
);
INSERT INTO origins SELECT DISTINCT series, sender, '' FROM instances;

CREATE TABLE fetched (
    study_uid TEXT NOT NULL,
    series_uid TEXT NOT NULL,
    ae_title TEXT NOT NULL,  -- of the PACS that was asked to send it
    n_listed INTEGER,  -- the PACS's count (0 if it gave none), once all of them have come
    PRIMARY KEY (study_uid, series_uid)
);

CREATE TABLE replans (study_uid TEXT PRIMARY KEY);  -- studies whose jobs must be looked at again

-- `jobs.signature` now gives the digest of the series in each role.
UPDATE jobs SET signature = (
    SELECT json_group_object(role, header_sha256(header)) FROM job_inputs WHERE job = jobs.id
);
ALTER TABLE jobs ADD called TEXT NOT NULL DEFAULT '';  -- tells apart one series' jobs by different routes
ALTER TABLE jobs ADD route TEXT NOT NULL DEFAULT '';
ALTER TABLE jobs ADD awaited TEXT NOT NULL DEFAULT '[]';  -- the roles that are empty
ALTER TABLE jobs ADD held_for TEXT NOT NULL DEFAULT '[]';
ALTER TABLE jobs ADD n_fetches INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD fetch_note TEXT NOT NULL DEFAULT '';
ALTER TABLE jobs ADD attempt INTEGER;  -- the only one that may publish
ALTER TABLE jobs ADD replaces INTEGER;
ALTER TABLE jobs ADD model TEXT;  -- its SHA-256
ALTER TABLE jobs ADD result_uid TEXT;
ALTER TABLE jobs ADD outgoing TEXT;  -- the UIDs of the series that may leave the node, each with its number of files
CREATE INDEX job_inputs_by_series ON job_inputs (series);

-- Version 1 failed a job whose series had conflicting copies. It now waits for a choice.
UPDATE jobs SET state = 'waiting'
WHERE state = 'failed' AND primary_series IN (SELECT id FROM series WHERE n_conflicts);
UPDATE series SET receiving = 1 WHERE n_conflicts;

CREATE TABLE attempts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    folder TEXT,  -- where it publishes
    started TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX attempts_by_job ON attempts (job);

-- `deliveries.delivered` now says that `sent` covers the job's `outgoing`.
ALTER TABLE deliveries ADD sent TEXT NOT NULL DEFAULT '[]';
ALTER TABLE deliveries ADD withdrawn INTEGER NOT NULL DEFAULT 0;
ALTER TABLE deliveries ADD n_failures INTEGER NOT NULL DEFAULT 0;  -- sets the pause before the next attempt
ALTER TABLE deliveries ADD commitment TEXT NOT NULL DEFAULT '';
ALTER TABLE deliveries ADD commitment_uid TEXT;  -- each request's transaction UID is this with a number added
ALTER TABLE deliveries ADD n_requests INTEGER NOT NULL DEFAULT 0;
ALTER TABLE deliveries ADD n_to_commit INTEGER NOT NULL DEFAULT 0;
UPDATE deliveries SET withdrawn = 1 WHERE NOT delivered AND reason = 'Its destination is no longer in send_to.';
CREATE INDEX deliveries_uncommitted ON deliveries (destination) WHERE commitment = 'requested';
CREATE INDEX deliveries_by_commitment ON deliveries (commitment_uid) WHERE commitment_uid NOT NULL;

CREATE TABLE accepted_models (
    plugin TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    PRIMARY KEY (plugin, sha256)
);

CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
    time_s REAL NOT NULL DEFAULT 0,
    actor TEXT NOT NULL,  -- a peer, an operator, or "node"
    action TEXT NOT NULL,
    job INTEGER,
    detail TEXT NOT NULL
);
CREATE INDEX audit_by_job ON audit (job) WHERE job NOT NULL;
CREATE INDEX audit_by_age ON audit (time_s);
INSERT INTO audit (time, actor, action, job, detail)
SELECT min(received), sender, 'receiving', NULL, 'series ' || series_uid || ' of study ' || study_uid
FROM instances JOIN series ON series.id = series GROUP BY series, sender
UNION ALL SELECT updated, destination, 'delivered', job, '' FROM deliveries WHERE delivered
ORDER BY 1;

-- A job neither starts nor is delivered while one of its series is changing, awaits a choice or is to be matched anew.
CREATE VIEW unsettled_inputs AS
SELECT job FROM job_inputs JOIN series ON series.id = series
WHERE receiving OR n_conflicts OR study_uid IN (SELECT study_uid FROM replans);

CREATE VIEW owed AS SELECT * FROM deliveries WHERE NOT delivered AND NOT withdrawn;
