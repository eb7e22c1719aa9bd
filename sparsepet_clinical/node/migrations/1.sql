-- Version 1 of the ledger. Times are UTC. No column but `header` holds a patient's name or ID.

CREATE TABLE series (
    id INTEGER PRIMARY KEY,
    fingerprint TEXT NOT NULL UNIQUE,  -- a digest of the patient, the study UID and the series UID
    study_uid TEXT NOT NULL,
    series_uid TEXT NOT NULL,
    modality TEXT NOT NULL,
    n_expected INTEGER,
    n_instances INTEGER NOT NULL DEFAULT 0,
    n_conflicts INTEGER NOT NULL DEFAULT 0,
    receiving INTEGER NOT NULL DEFAULT 1,  -- 1 while `header` does not describe every instance
    scanner_wide INTEGER NOT NULL DEFAULT 0,  -- 1 if a role with the scanner as its scope would take it
    header TEXT
);
CREATE INDEX series_by_study ON series (study_uid);
CREATE INDEX series_receiving ON series (receiving) WHERE receiving;
CREATE INDEX series_scanner_wide ON series (scanner_wide) WHERE scanner_wide;

CREATE TABLE instances (
    sha256 TEXT PRIMARY KEY,  -- of the data set; it names the file in the spool
    series INTEGER NOT NULL REFERENCES series,
    sop_instance_uid TEXT NOT NULL,
    conflicting INTEGER NOT NULL,  -- 1 if another object came first under this UID
    sender TEXT NOT NULL,
    received TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX instances_by_series ON instances (series, sop_instance_uid);

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    plugin TEXT NOT NULL,
    primary_series INTEGER NOT NULL REFERENCES series,
    signature TEXT NOT NULL,  -- which series fill its roles, and how many objects each had
    state TEXT NOT NULL,
    reason TEXT NOT NULL DEFAULT '',
    warnings TEXT NOT NULL,
    n_attempts INTEGER NOT NULL DEFAULT 0,
    key TEXT,
    folder TEXT,
    verdict TEXT,
    created TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
    updated TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX jobs_by_state ON jobs (state);
CREATE INDEX jobs_by_primary ON jobs (primary_series, plugin);

CREATE TABLE job_inputs (
    job INTEGER NOT NULL REFERENCES jobs,
    role TEXT NOT NULL,
    series INTEGER NOT NULL REFERENCES series,
    header TEXT NOT NULL,  -- the series as it was when matched
    PRIMARY KEY (job, role)
);

CREATE TABLE deliveries (
    job INTEGER NOT NULL REFERENCES jobs,
    destination TEXT NOT NULL,
    delivered INTEGER NOT NULL DEFAULT 0,
    n_attempts INTEGER NOT NULL DEFAULT 0,
    reason TEXT NOT NULL DEFAULT '',
    updated TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
    PRIMARY KEY (job, destination)
);
CREATE INDEX deliveries_pending ON deliveries (destination) WHERE NOT delivered;
