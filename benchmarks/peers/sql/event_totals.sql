COPY (SELECT "user", count(*), sum(amount) FROM events WHERE kind <> 'refund' GROUP BY ALL)
TO 'out/part-0' (FORMAT csv, DELIMITER '\t', QUOTE '', HEADER false);
