COPY (
    SELECT escape_tsv(url),
        if(median_size % 1 = 0, median_size::BIGINT::VARCHAR, median_size::VARCHAR)
    FROM (
        SELECT url, median(size) AS median_size
        FROM read_records(get_glob('source')) WHERE url IS NOT NULL GROUP BY url
    )
) TO 'out/part-0' (FORMAT csv, DELIMITER '\t', QUOTE '', HEADER false);
