CREATE TEMP VIEW events AS FROM read_parquet(get_glob('source'));
