CREATE TEMP MACRO read_records(paths) AS TABLE
SELECT client, nullif(url, '-') AS url
FROM read_csv(paths, delim = '\t', quote = '', escape = '', header = false, auto_detect = false,
    ignore_errors = true, columns = {seconds: 'BIGINT', client: 'VARCHAR', url: 'VARCHAR'})
WHERE seconds IS NOT NULL;
