-- Splits lines at quotes, and skips the fields after the request. All client ports have 5 digits.
CREATE TEMP MACRO read_records(paths) AS TABLE
SELECT split_part(prefix, ' ', 4)[:-7] AS client,
    request[strpos(request, ':443/') + 4:-10] AS url
FROM read_csv(paths, delim = '"', quote = '', escape = '', header = false, auto_detect = false,
    strict_mode = false, null_padding = true, columns = {prefix: 'VARCHAR', request: 'VARCHAR'})
WHERE request IS NOT NULL;
