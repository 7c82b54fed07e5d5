"""Each night: purchases joined with users, summed by day and week, loaded and reported."""

from datetime import timedelta

import luigi

from pipelines import LoadTable
from tasks.join import TagTask
from tasks.mapreduce import FreshnessMixin, MapReduceTask


class Purchases(TagTask):
    job = "sales_jobs:TagPurchases"
    date = luigi.DateParameter()
    source = "events/{date}"
    dest = "out/purchases/{date}"


class Users(TagTask):
    job = "sales_jobs:TagUsers"
    source = "users.csv"
    dest = "out/users"


class Orders(MapReduceTask):
    job = "sales_jobs:JoinUsers"
    date = luigi.DateParameter()
    dest = "out/orders/{date}"

    def requires(self):
        return [self.clone(Purchases, side="purchases"), self.clone(Users, side="users")]


class Daily(MapReduceTask):
    job = "sales_jobs:DailySales"
    date = luigi.DateParameter()
    dest = "out/daily/{date}"

    def requires(self):
        return self.clone(Orders)

    def job_args(self):
        return [f"--date={self.date}"]


class Weekly(Daily):
    job = "sales_jobs:WeeklySales"
    dest = "out/weekly/{date}"

    def requires(self):
        return [self.clone(Daily, date=self.date - timedelta(days)) for days in range(7)]


class LoadWeekly(LoadTable):
    date = luigi.DateParameter()
    database = "sqlite:///sales.db"
    table = "weekly_sales"

    def requires(self):
        return self.clone(Weekly)


class Digest(FreshnessMixin, luigi.Task):
    date = luigi.DateParameter()
    engine = luigi.Parameter(default="embedded", significant=False)

    def requires(self):
        return {"sales": self.clone(Weekly), "table": self.clone(LoadWeekly)}

    def output(self):
        return luigi.LocalTarget(f"out/digest/{self.date}.txt")

    def run(self):
        sales = self.input()["sales"].scan().sort("cents", "country").collect()
        best = sales.row(-1, named=True)
        with self.output().open("w") as digest:
            digest.write(f"Best week to {self.date}: {best['country']}, {best['cents']} cents\n")
