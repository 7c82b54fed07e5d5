-- For each date from `start` until before `stop`, each user's totals over the last `days` days.
COPY (
    WITH daily AS (
        SELECT parse_filename(filename, true)::DATE AS day, "user",
            count(*) AS events, sum(amount) AS amount
        FROM read_ndjson('in/events/*', filename = true,
            columns = {"user": 'VARCHAR', kind: 'VARCHAR', amount: 'BIGINT'})
        WHERE kind <> 'refund' GROUP BY ALL
    )
    SELECT day + age::INTEGER AS last_day, "user", sum(events), sum(amount)
    FROM daily, range(getvariable('days')::INTEGER) AS ages(age)
    WHERE last_day >= getvariable('start')::DATE AND last_day < getvariable('stop')::DATE
    GROUP BY ALL
) TO 'out/part-0' (FORMAT csv, DELIMITER '\t', QUOTE '', HEADER false);
