"""What users run, as `luigi --module pipelines TASK ...`. Importing a task registers it."""

from pipelines.compare_aggregation import CompareAggregation as CompareAggregation
from pipelines.demo import Demo as Demo
from pipelines.drop_column import DropColumn as DropColumn
from pipelines.export_table import ExportTable as ExportTable
from pipelines.filter_log import FilterLog as FilterLog
from pipelines.interval_histogram import IntervalHistogram as IntervalHistogram
from pipelines.load_log import LoadLog as LoadLog
from pipelines.load_table import LoadTable as LoadTable
from pipelines.map_join import MapJoin as MapJoin
from pipelines.median_size import MedianSize as MedianSize
from pipelines.nightly import Nightly as Nightly
from pipelines.reduce_join import ReduceJoin as ReduceJoin
from pipelines.run_job import RunJob as RunJob
from pipelines.word_count import WordCount as WordCount
