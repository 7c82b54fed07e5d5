CREATE TEMP VIEW events AS
FROM read_csv(get_glob('source'), header = true, auto_detect = false,
    columns = {id: 'BIGINT', "user": 'VARCHAR', kind: 'VARCHAR', url: 'VARCHAR', amount: 'BIGINT'});
