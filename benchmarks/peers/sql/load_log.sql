CREATE TABLE records AS
SELECT 'web1' AS server, * REPLACE (normalize_address(client) AS client)
FROM read_records(get_glob('source'));
