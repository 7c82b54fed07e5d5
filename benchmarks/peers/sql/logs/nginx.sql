CREATE TEMP MACRO read_records(paths) AS TABLE
SELECT
    remote_addr AS client,
    CASE WHEN contains(request, ' /') THEN request[strpos(request, ' ') + 1:-10] END AS url
FROM read_ndjson(paths, ignore_errors = true,
    columns = {time_local: 'VARCHAR', remote_addr: 'VARCHAR', request: 'VARCHAR'})
WHERE time_local IS NOT NULL AND remote_addr IS NOT NULL;
