COPY (
    SELECT normalize_address(client) AS address,
        CASE sign(sum(balance)) WHEN 1 THEN 'first' WHEN -1 THEN 'second' ELSE 'tie' END
    FROM (
        SELECT client, count(*) AS balance FROM read_records(get_glob('first')) GROUP BY client
        UNION ALL
        SELECT client, -count(*) FROM read_records(get_glob('second')) GROUP BY client
    )
    GROUP BY address
) TO 'out/part-0' (FORMAT csv, DELIMITER '\t', QUOTE '', HEADER false);
