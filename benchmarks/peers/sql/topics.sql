CREATE TEMP TABLE topics AS
SELECT trim(url) AS url, trim(topic) AS topic
FROM read_csv(getvariable('topics'), delim = '\t', header = false, auto_detect = false,
    columns = {url: 'VARCHAR', topic: 'VARCHAR'});

CREATE TEMP MACRO join_topics(hits) AS TABLE
SELECT hit.*, coalesce(exact.topic, by_path.topic) AS topic
FROM query_table(hits) AS hit
LEFT JOIN (FROM topics WHERE contains(url, '?')) AS exact ON exact.url = hit.url
LEFT JOIN topics AS by_path
    ON by_path.url = if(contains(hit.url, '?'), hit.url[:strpos(hit.url, '?') - 1], hit.url);
