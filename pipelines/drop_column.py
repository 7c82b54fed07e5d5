"""CSV files without one of their columns."""

import luigi

from tasks.mapreduce import MapReduceTask


class DropColumn(MapReduceTask):
    """Removes a column from CSV files. Each part has the header and the input's separator."""

    job = "tasks.jobs.drop_column:DropColumnJob"
    column: str = luigi.Parameter(description="The name of the column to drop.")

    def job_args(self) -> list[str]:
        return [f"--column={self.column}"]
