COPY (
    SELECT * EXCLUDE email
    FROM read_csv(get_glob('source'), all_varchar = true, header = true, delim = ',', quote = '"')
) TO 'out/part-0' (FORMAT csv);
