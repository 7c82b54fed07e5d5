-- Splits lines at quotes. All client ports have 5 digits.
CREATE TEMP MACRO read_records(paths) AS TABLE
SELECT prefix[strpos(prefix, ']: ') + 3:strpos(prefix, ' [') - 7] AS client,
    CASE WHEN contains(request, ' /') THEN request[strpos(request, ' ') + 1:-10] END AS url
FROM read_csv(paths, delim = '"', quote = '', escape = '', header = false, auto_detect = false,
    strict_mode = false, null_padding = true, columns = {prefix: 'VARCHAR', request: 'VARCHAR'})
WHERE request IS NOT NULL;
