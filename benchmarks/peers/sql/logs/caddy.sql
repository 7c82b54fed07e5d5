CREATE TEMP MACRO read_records(paths) AS TABLE
SELECT request.client_ip AS client, request.uri AS url
FROM read_ndjson(paths, ignore_errors = true,
    columns = {ts: 'DOUBLE', request: 'STRUCT(client_ip VARCHAR, uri VARCHAR)'})
WHERE ts IS NOT NULL AND request.client_ip IS NOT NULL;
