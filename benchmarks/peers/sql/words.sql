CREATE TEMP VIEW word_counts AS
SELECT word, count(*) AS total
FROM (
    SELECT unnest(string_split(replace(replace(line, chr(9), ' '), chr(12), ' '), ' ')) AS word
    FROM read_lines(get_glob('source'))
)
WHERE word <> ''
GROUP BY word;
