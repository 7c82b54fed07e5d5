-- The common and combined formats. Every log script defines `read_records(paths)`.

CREATE TEMP MACRO parse_access_line(line) AS regexp_extract(line,
    '^(?:[^ #]+ )??([^ ,#]+)(?:, ?[^ ,]+)* - [^\[]*\[(\d\d/\w{3}/\d{4}:[\d:]{8} [+-]\d{4})\] '
    || '"(?:([A-Z]+) (/(?:[^"\\]|\\.)*?)(?: HTTP/[\d.]+)?|(?:[^"\\]|\\.)*)" (\d{3}) (\d+|-)'
    || '(?: "((?:[^"\\]|\\.)*)" "((?:[^"\\]|\\.)*))?',
    ['client', 'time', 'method', 'url', 'status', 'size', 'referrer', 'agent']);

CREATE TEMP MACRO parse_time(time) AS strptime(time, '%d/%b/%Y:%H:%M:%S %z')::TIMESTAMP;
CREATE TEMP MACRO parse_size(size) AS coalesce(try_cast(size AS BIGINT), 0);

CREATE TEMP MACRO null_if_absent(value) AS nullif(nullif(value, ''), '-');

-- The CSV reader splits lines at quotes about eight times as fast as the regex parses them.
-- Only a line with irregular cells is concatenated again and passed to the regex.
CREATE TEMP MACRO read_records(paths) AS TABLE
WITH cells AS (
    SELECT *, is_regular_prefix(prefix) AND ends_with(request, ' HTTP/1.1')
        AND coalesce(suffix, '') = '' AS is_regular
    FROM read_csv(paths, delim = '"', quote = '', escape = '', nullstr = chr(1), header = false,
        auto_detect = false, strict_mode = false, null_padding = true,
        columns = {prefix: 'VARCHAR', request: 'VARCHAR', status_and_size: 'VARCHAR',
            referrer: 'VARCHAR', delimiter: 'VARCHAR', agent: 'VARCHAR', suffix: 'VARCHAR'})
), parsed AS (
    SELECT *,
        if(is_regular, NULL, parse_access_line(concat_ws('"', *COLUMNS(* EXCLUDE is_regular))))
            AS fallback
    FROM cells
)
SELECT
    parse_time(if(is_regular, prefix[-28:-3], fallback.time)) AS time,
    if(is_regular, extract_client(prefix), fallback.client) AS client,
    if(is_regular, left(request, strpos(request, ' ') - 1),
        null_if_absent(fallback.method)) AS method,
    if(is_regular, request[strpos(request, ' ') + 1:-10], null_if_absent(fallback.url)) AS url,
    if(is_regular, left(status_and_size, 4), fallback.status)::INTEGER AS status,
    parse_size(if(is_regular, status_and_size[6:], fallback.size)) AS size,
    null_if_absent(if(is_regular, referrer, fallback.referrer)) AS referrer,
    null_if_absent(if(is_regular, agent, fallback.agent)) AS agent
FROM parsed
WHERE is_regular OR fallback.client <> '';
