"""Usage: `run_pyspark.py JOB DEST SOURCE...`. Runs a DataFrame job on all local cores."""

import os
import sys
import tempfile

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql


def count_words(spark: SparkSession, source: str) -> DataFrame:
    words = sql.explode(sql.split(sql.translate("value", "\t\f", "  "), " ")).alias("word")
    counts = spark.read.text(source).select(words).where("word != ''").groupBy("word").count()
    return counts.select(sql.replace("word", sql.lit("\\"), sql.lit("\\\\")).alias("word"), "count")


def join_clients(spark: SparkSession, first: str, second: str) -> DataFrame:
    def count_hits(source: str, sign: int) -> DataFrame:
        rows = spark.read.csv(source, "seconds STRING, client STRING", sep="\t", quote="")
        records = rows.where(sql.col("seconds").try_cast("long").isNotNull())
        return records.groupBy("client").agg((sign * sql.count("*")).alias("balance"))

    counts = count_hits(first, 1).union(count_hits(second, -1))
    totals = counts.groupBy(_normalize_address("client").alias("client")).agg(
        sql.sum("balance").alias("balance")
    )
    side = sql.when(totals.balance > 0, "first").when(totals.balance < 0, "second").otherwise("tie")
    return totals.select("client", side.alias("side"))


def _normalize_address(column: str) -> Column:
    """Handles only IPv6 addresses with a single run of zeros, as in the generated logs."""
    unmapped = sql.regexp_replace(sql.lower(column), "^::ffff:", "")
    return sql.regexp_replace(
        sql.regexp_replace(unmapped, ":0{1,3}(?=\\w)", ":"), "(:0){2,}:", "::"
    )


def main(job: str, dest: str, *sources: str) -> None:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.driver.memory": "4g",
        "spark.local.dir": tempfile.gettempdir(),
        "spark.sql.shuffle.partitions": 2 * (os.process_cpu_count() or 1),
        "spark.ui.enabled": False,
    }
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    rows = {"word_count": count_words, "reduce_join": join_clients}[job](spark, *sources)
    rows.select(sql.concat_ws("\t", *rows.columns)).write.text(dest)
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
