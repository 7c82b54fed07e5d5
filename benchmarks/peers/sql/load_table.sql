CREATE TABLE records AS FROM read_parquet('out/part-0');
