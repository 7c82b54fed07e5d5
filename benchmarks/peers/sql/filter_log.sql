-- An octet-aligned CIDR block is a string prefix, so only lines that contain it are parsed.
SET preserve_insertion_order = true;
COPY (
    SELECT line FROM read_lines(get_glob('source'))
    WHERE CASE
        WHEN starts_with(line, getvariable('prefix'))
            THEN regexp_matches(line, '^[^\[]+ - [^\[]*\[\d\d/\w{3}/\d{4}:[\d:]{8} [+-]\d{4}\]')
        WHEN contains(line, getvariable('prefix'))
            AND regexp_matches(line, '^\S*[ :]' || getvariable('prefix'))
            THEN starts_with(normalize_address(parse_access_line(line).client),
                getvariable('prefix'))
    END
) TO 'out/part-0' (FORMAT csv, DELIMITER '\t', QUOTE '', HEADER false);
