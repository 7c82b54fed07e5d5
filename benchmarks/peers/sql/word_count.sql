COPY (SELECT escape_tsv(word), total FROM word_counts)
TO 'out/part-0' (FORMAT csv, DELIMITER '\t', QUOTE '', HEADER false);
