"""A plain job that adds up each customer's paid orders: rows of `country customer cents`."""

from mrjob.job import MRJob
from mrjob.protocol import JSONValueProtocol, TextValueProtocol


class Spending(MRJob):
    INPUT_PROTOCOL = JSONValueProtocol
    OUTPUT_PROTOCOL = TextValueProtocol

    def mapper(self, _, order):
        self.increment_counter("orders", order["status"])
        if order["status"] == "paid":
            yield (order["country"], order["customer"]), order["cents"]

    def combiner(self, who, cents):
        yield who, sum(cents)

    def reducer(self, who, cents):
        country, customer = who
        yield None, f"{country}\t{customer}\t{sum(cents)}"
