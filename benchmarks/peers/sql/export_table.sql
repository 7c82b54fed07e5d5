COPY records TO 'out/part-0' (FORMAT csv);
