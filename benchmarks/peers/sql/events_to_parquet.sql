COPY events TO 'out/part-0' (FORMAT parquet, COMPRESSION zstd);
