-- How most lines begin in a log without virtual hosts. Runs before access.sql.
CREATE TEMP MACRO is_usual(head) AS regexp_matches(head, '^[^ #,]+ - - \[');
CREATE TEMP MACRO client_in(head) AS left(head, strpos(head, ' ') - 1);
