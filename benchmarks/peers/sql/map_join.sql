COPY (
    WITH hits AS (SELECT client, url FROM read_records(get_glob('source'))),
    raw_totals AS (
        SELECT client, topic, count(*) AS total
        FROM join_topics(hits) WHERE topic IS NOT NULL GROUP BY ALL
    ),
    totals AS (
        SELECT normalize_address(client) AS client, topic, sum(total)::BIGINT AS total
        FROM raw_totals GROUP BY 1, 2
    )
    SELECT client, arg_min(topic, (-total, topic)) FROM totals GROUP BY client
) TO 'out/part-0' (FORMAT csv, DELIMITER '\t', QUOTE '', HEADER false);
