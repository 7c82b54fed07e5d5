-- Normalizes client addresses. Queries apply it after grouping, so once per distinct value.

-- Returns all eight groups without leading zeros, with a colon at each end.
CREATE TEMP MACRO expand_ipv6(address) AS regexp_replace(
    ':' || trim(replace(address, '::', ':' || repeat('0:',
        8 - len(list_filter(string_split(address, ':'), lambda part: part <> '')))), ':') || ':',
    ':0{1,3}([0-9a-f])', ':\1', 'g');

CREATE TEMP MACRO elide_zero_run(groups, run) AS
coalesce(groups[:strpos(groups, run) - 1] || '::' || groups[strpos(groups, run) + len(run):],
    groups);

CREATE TEMP MACRO compress_ipv6(groups) AS regexp_replace(
    elide_zero_run(groups, list_max(regexp_extract_all(groups, '(?::0){2,}:'))),
    '^:([^:])|([^:]):$', '\1\2', 'g');

CREATE TEMP MACRO normalize_address(client) AS CASE
    WHEN NOT contains(client, ':') THEN lower(client)
    WHEN contains(client, '.') THEN replace(lower(client), '::ffff:', '')
    WHEN regexp_full_match(client, '(?:[1-9a-f][0-9a-f]*:){1,4}:[1-9a-f][0-9a-f]*') THEN client
    ELSE list_transform([expand_ipv6(lower(client))], lambda groups: compress_ipv6(groups))[1]
END;
