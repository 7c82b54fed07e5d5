-- Runs before every other script.
SET preserve_insertion_order = false;
SET enable_progress_bar = false;
SET TimeZone = 'UTC';

CREATE TEMP MACRO get_glob(name) AS getvariable(name) || '/*';

CREATE TEMP MACRO read_lines(paths) AS TABLE
FROM read_csv(paths, columns = {line: 'VARCHAR'}, delim = '', quote = '', escape = '',
              header = false, auto_detect = false, strict_mode = false);

-- No generated value contains a tab or a line break.
CREATE TEMP MACRO escape_tsv(value) AS replace(value, '\', '\\');
