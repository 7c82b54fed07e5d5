-- The combined format inside Docker's json-file entries.
CREATE TEMP MACRO read_records(paths) AS TABLE
SELECT left(log, strpos(log, ' ') - 1) AS client,
    CASE WHEN ends_with(request, ' HTTP/1.1') THEN request[strpos(request, ' ') + 1:-10]
        WHEN contains(request, ' /') THEN request[strpos(request, ' ') + 1:] END AS url
FROM (
    SELECT log, log[strpos(log, '] "') + 3:].split_part('"', 1) AS request
    FROM read_ndjson(paths, ignore_errors = true, columns = {log: 'VARCHAR'})
    WHERE log IS NOT NULL
);
