"""The tables of format 1, with which every database starts. `migrations.py` has later changes."""

# Statements are split at semicolons, so no comment may hold one.
SCHEMA = """
CREATE TABLE IF NOT EXISTS tokens (
    id TEXT PRIMARY KEY, hash TEXT NOT NULL UNIQUE, record TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS sessions (
    hash TEXT PRIMARY KEY, token_id TEXT NOT NULL, expires_at REAL NOT NULL
);
CREATE TABLE IF NOT EXISTS projects (
    number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, record TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    project TEXT NOT NULL REFERENCES projects (name),
    epoch INTEGER,
    receipt TEXT NOT NULL,
    summary TEXT
);
CREATE INDEX IF NOT EXISTS runs_listed ON runs (project, number) WHERE summary IS NOT NULL;
CREATE INDEX IF NOT EXISTS runs_stale ON runs (project, epoch);

CREATE TABLE IF NOT EXISTS credentials (
    name TEXT PRIMARY KEY, record TEXT NOT NULL, sealed BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS jobs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    project TEXT NOT NULL REFERENCES projects (name),
    state TEXT NOT NULL DEFAULT 'QUEUED',
    created_at TEXT NOT NULL,
    finished_at TEXT,
    n_cases INTEGER NOT NULL,
    n_done INTEGER NOT NULL DEFAULT 0,
    model_calls REAL NOT NULL DEFAULT 0,
    tokens REAL NOT NULL DEFAULT 0,
    usd REAL NOT NULL DEFAULT 0,
    errors_in_a_row INTEGER NOT NULL DEFAULT 0,
    look INTEGER NOT NULL DEFAULT 0,
    sealed_at TEXT,  -- from then on, neither a result nor a cancellation changes the job
    stop_reason TEXT,
    stop_detail TEXT,
    run_id TEXT,
    policy TEXT
);
CREATE INDEX IF NOT EXISTS jobs_of_project ON jobs (project, finished_at, usd);
CREATE TABLE IF NOT EXISTS job_plans (job TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS job_cases (
    job TEXT NOT NULL, position INTEGER NOT NULL, rank INTEGER NOT NULL,
    record TEXT NOT NULL, results TEXT,
    PRIMARY KEY (job, position)
);
CREATE INDEX IF NOT EXISTS job_cases_left ON job_cases (job, rank) WHERE results IS NULL;
CREATE TABLE IF NOT EXISTS job_leases (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    job TEXT NOT NULL, lane INTEGER NOT NULL, start INTEGER NOT NULL, end INTEGER NOT NULL,
    open INTEGER NOT NULL DEFAULT 1,
    n_results INTEGER NOT NULL DEFAULT 0,
    model_calls REAL NOT NULL DEFAULT 0,
    tokens REAL NOT NULL DEFAULT 0,
    usd REAL NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS job_leases_of_lane ON job_leases (job, open, lane);
CREATE INDEX IF NOT EXISTS job_leases_of_batch ON job_leases (job, start);

CREATE TABLE IF NOT EXISTS samples (
    id TEXT PRIMARY KEY, project TEXT NOT NULL, run_id TEXT NOT NULL, criterion TEXT NOT NULL,
    version TEXT NOT NULL, drawn_by TEXT NOT NULL, drawn_at TEXT NOT NULL, draw TEXT NOT NULL,
    weighed INTEGER NOT NULL DEFAULT 0,
    UNIQUE (run_id, criterion)
);
CREATE INDEX IF NOT EXISTS samples_of_a_judge ON samples (project, version);
CREATE TABLE IF NOT EXISTS sampled_cases (
    sample TEXT NOT NULL REFERENCES samples (id), slot INTEGER NOT NULL, scenario_id TEXT NOT NULL,
    case_key TEXT NOT NULL, judgment_key TEXT, output TEXT NOT NULL,
    judge INTEGER NOT NULL, served_model TEXT NOT NULL,
    PRIMARY KEY (sample, slot)
);
CREATE INDEX IF NOT EXISTS sampled_outputs ON sampled_cases (output);
CREATE TABLE IF NOT EXISTS labels (
    project TEXT NOT NULL, version TEXT NOT NULL, output TEXT NOT NULL, passed INTEGER NOT NULL,
    token_id TEXT NOT NULL, labelled_by TEXT NOT NULL, labelled_at TEXT NOT NULL,
    PRIMARY KEY (project, version, output)
);
CREATE TABLE IF NOT EXISTS skips (
    sample TEXT NOT NULL, slot INTEGER NOT NULL, token_id TEXT NOT NULL,
    PRIMARY KEY (sample, slot, token_id)
);
CREATE VIEW IF NOT EXISTS queue AS
    SELECT samples.project, samples.version, run_id, criterion, weighed, sampled_cases.*,
        passed AS human
    FROM samples JOIN sampled_cases ON sample = id
    LEFT JOIN labels USING (project, version, output);
CREATE TABLE IF NOT EXISTS collectors (project TEXT PRIMARY KEY, origin TEXT NOT NULL)
"""
