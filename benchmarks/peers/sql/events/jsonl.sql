CREATE TEMP VIEW events AS
FROM read_ndjson(get_glob('source'),
    columns = {id: 'BIGINT', "user": 'VARCHAR', kind: 'VARCHAR', url: 'VARCHAR', amount: 'BIGINT'});
