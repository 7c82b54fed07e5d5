-- The regular line prefix of a log with virtual hosts. Runs before access.sql.
CREATE TEMP MACRO is_regular_prefix(prefix) AS regexp_matches(prefix, '^[^ #,]+ [^ ,]+ - - \[');
CREATE TEMP MACRO extract_client(prefix) AS prefix[strpos(prefix, ' ') + 1:-35];
