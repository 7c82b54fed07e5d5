CREATE TEMP MACRO read_records(paths) AS TABLE
SELECT ClientHost AS client, RequestPath AS url
FROM read_ndjson(paths, ignore_errors = true,
    columns = {StartUTC: 'VARCHAR', ClientHost: 'VARCHAR', RequestPath: 'VARCHAR'})
WHERE StartUTC IS NOT NULL AND ClientHost IS NOT NULL;
