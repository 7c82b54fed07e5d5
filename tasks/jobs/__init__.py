"""Map, combine and reduce logic, one job per file. It runs on cluster nodes, without Luigi."""
