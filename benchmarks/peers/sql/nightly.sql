-- Nightly's tables for one day and for the window that ends on it, in one pass over the raw logs.
SET VARIABLE day = getvariable('date')::DATE;

CREATE TEMP TABLE sums AS
WITH requests AS (
    SELECT 'web1' AS server, time, client, url, status, size, referrer
    FROM read_records(get_glob('web1'))
    UNION ALL
    SELECT 'web2', time, client, url, status, size, referrer FROM read_records(get_glob('web2'))
), hits AS (
    SELECT * EXCLUDE time, date_trunc('hour', time) AS hour, time::DATE - getvariable('day') AS age,
        if(status >= 400, url, NULL) AS error_url
    FROM requests
)
SELECT age = 0 AS is_last_day,
    CASE 0 WHEN grouping(hour) THEN 'hours' WHEN grouping(status) THEN 'statuses'
        WHEN grouping(url) THEN 'urls' WHEN grouping(referrer) THEN 'referrers'
        ELSE 'clients' END AS kind,
    hour, status, error_url, url, referrer, client, server, topic,
    count(*) AS hits, sum(size)::BIGINT AS bytes
FROM join_topics(hits)
WHERE age BETWEEN 1 - getvariable('days')::INTEGER AND 0
GROUP BY is_last_day,
    GROUPING SETS ((hour, server), (status, error_url), (url), (referrer), (client, server, topic));

CREATE TEMP VIEW report_sums AS
SELECT 'windows' AS report, * FROM sums UNION ALL SELECT 'days', * FROM sums WHERE is_last_day;

CREATE TEMP TABLE client_topics AS
SELECT report, normalize_address(client) AS client, server, topic, hits, bytes
FROM report_sums WHERE kind = 'clients';

CREATE TEMP TABLE client_servers AS
SELECT report, client, server, sum(hits)::BIGINT AS hits, sum(bytes)::BIGINT AS bytes
FROM client_topics GROUP BY ALL;

CREATE TEMP TABLE favourite_topics AS
SELECT report, client, arg_min(topic, (-hits, topic)) AS topic
FROM (
    SELECT report, client, topic, sum(hits)::BIGINT AS hits
    FROM client_topics WHERE topic IS NOT NULL GROUP BY ALL
)
GROUP BY ALL;

CREATE TEMP TABLE clients AS
SELECT report, client, sum(hits)::BIGINT AS hits, sum(bytes)::BIGINT AS bytes,
    if(count(*) > 1 AND min(hits) = max(hits), 'tie', arg_max(server, hits)) AS server
FROM client_servers GROUP BY ALL;

COPY (
    SELECT report, strftime(hour, '%Y-%m-%dT%H:00+00:00'), server, sum(hits), sum(bytes)
    FROM report_sums WHERE kind = 'hours' GROUP BY ALL
) TO 'out/hours.tsv' (FORMAT csv, DELIMITER '\t', QUOTE '', HEADER false);

COPY (
    SELECT report, status, sum(hits), sum(bytes)
    FROM report_sums WHERE kind = 'statuses' GROUP BY ALL
) TO 'out/statuses.tsv' (FORMAT csv, DELIMITER '\t', QUOTE '', HEADER false);

COPY (
    SELECT report, escape_tsv(url), sum(hits), sum(bytes)
    FROM report_sums WHERE url IS NOT NULL GROUP BY ALL
) TO 'out/urls.tsv' (FORMAT csv, DELIMITER '\t', QUOTE '', HEADER false);

COPY (
    SELECT clients.*, coalesce(topic, '\N')
    FROM clients LEFT JOIN favourite_topics USING (report, client)
) TO 'out/clients.tsv' (FORMAT csv, DELIMITER '\t', QUOTE '', HEADER false);

COPY (
    SELECT report, server, hits, bytes, coalesce(client_count, 0)
    FROM (
        SELECT report, server, sum(hits) AS hits, sum(bytes) AS bytes
        FROM client_servers GROUP BY ALL
    )
    LEFT JOIN (SELECT report, server, count(*) AS client_count FROM clients GROUP BY ALL)
        USING (report, server)
) TO 'out/servers.tsv' (FORMAT csv, DELIMITER '\t', QUOTE '', HEADER false);

COPY (
    SELECT report, topic, hits, bytes, coalesce(client_count, 0)
    FROM (
        SELECT report, topic, sum(hits) AS hits, sum(bytes) AS bytes
        FROM client_topics WHERE topic IS NOT NULL GROUP BY ALL
    )
    LEFT JOIN (SELECT report, topic, count(*) AS client_count FROM favourite_topics GROUP BY ALL)
        USING (report, topic)
) TO 'out/topics.tsv' (FORMAT csv, DELIMITER '\t', QUOTE '', HEADER false);

COPY (
    SELECT report, bucket * 10 + 1, bucket * 10 + 10, count(*)
    FROM (SELECT report, (hits - 1) // 10 AS bucket FROM clients) GROUP BY report, bucket
) TO 'out/histogram.tsv' (FORMAT csv, DELIMITER '\t', QUOTE '', HEADER false);

COPY (
    SELECT report, status, coalesce(escape_tsv(error_url), '\N'), sum(hits)
    FROM report_sums WHERE status >= 400 GROUP BY ALL
) TO 'out/errors.tsv' (FORMAT csv, DELIMITER '\t', QUOTE '', HEADER false);

COPY (
    SELECT report, lower(regexp_extract(referrer, '^\w+://([^/:?#]+)', 1)) AS host, sum(hits)
    FROM report_sums WHERE host <> '' GROUP BY ALL
) TO 'out/referrers.tsv' (FORMAT csv, DELIMITER '\t', QUOTE '', HEADER false);
