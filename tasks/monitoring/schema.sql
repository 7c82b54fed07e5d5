-- The run history. Increase FORMAT_VERSION in store.py, and migrate, when this changes.

CREATE TABLE IF NOT EXISTS runs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    is_received INTEGER NOT NULL,  -- Sent to the scheduler by a process with another history.
    task TEXT NOT NULL,
    started REAL NOT NULL,
    updated REAL NOT NULL,
    status TEXT NOT NULL,
    cause TEXT,
    pipeline_id TEXT,
    pipeline_name TEXT NOT NULL,
    target TEXT NOT NULL,
    date TEXT,
    user TEXT NOT NULL,
    host TEXT NOT NULL,
    uses_scheduler INTEGER NOT NULL,
    command TEXT,
    task_count INTEGER NOT NULL,
    built_count INTEGER NOT NULL,
    input_records INTEGER,
    output_records INTEGER
) STRICT;
CREATE INDEX IF NOT EXISTS runs_by_start ON runs (started);
CREATE INDEX IF NOT EXISTS runs_by_pipeline ON runs (pipeline_id, started);
CREATE INDEX IF NOT EXISTS running_runs ON runs (status) WHERE status = 'running';

CREATE TABLE IF NOT EXISTS tasks (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    task_index INTEGER NOT NULL,
    entry TEXT NOT NULL,  -- TaskEntry, as JSON.
    PRIMARY KEY (run, task_index)
) STRICT;

-- The latest result of each dated task, so that a calendar does not read every run.
CREATE TABLE IF NOT EXISTS partitions (
    pipeline_id TEXT NOT NULL,
    family TEXT NOT NULL,
    date TEXT NOT NULL,
    output TEXT NOT NULL,
    status TEXT NOT NULL,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    PRIMARY KEY (pipeline_id, family, date, output)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS partitions_by_run ON partitions (run);
CREATE INDEX IF NOT EXISTS partitions_by_output ON partitions (output, family);
