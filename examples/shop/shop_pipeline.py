"""Two jobs in a DAG. Each publishes its own output, so a rerun does only what is stale."""

from tasks.mapreduce import MapReduceTask


class Spending(MapReduceTask):
    """Rows of `country customer cents`, for every customer."""

    job = "spending:Spending"


class BestCustomers(MapReduceTask):
    """Rows of `country customer cents`, one for each country."""

    job = "best_customers:TopSpender"

    def requires(self):
        return self.step(Spending, "spending")
