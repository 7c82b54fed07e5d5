COPY (
    SELECT bucket * 1000 + 1, bucket * 1000 + 1000, count(*)
    FROM (SELECT (total - 1) // 1000 AS bucket FROM word_counts)
    GROUP BY bucket
) TO 'out/part-0' (FORMAT csv, DELIMITER '\t', QUOTE '', HEADER false);
