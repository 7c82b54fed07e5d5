CREATE TEMP MACRO read_records(paths) AS TABLE
SELECT client, if(query = '-', path, path || '?' || query) AS url
FROM read_csv(paths, delim = ' ', quote = '', escape = '', header = false, auto_detect = false,
    ignore_errors = true,
    columns = {date: 'DATE', time: 'VARCHAR', server: 'VARCHAR', method: 'VARCHAR',
        path: 'VARCHAR', query: 'VARCHAR', port: 'VARCHAR', username: 'VARCHAR', client: 'VARCHAR',
        agent: 'VARCHAR', referrer: 'VARCHAR', status: 'VARCHAR', substatus: 'VARCHAR',
        win32_status: 'VARCHAR', size: 'VARCHAR', duration: 'VARCHAR'})
WHERE date IS NOT NULL;
