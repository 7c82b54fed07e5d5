"""A map-only job that derives each user's characteristics: one JSON object for each user."""

import csv

from mrjob.job import MRJob
from mrjob.protocol import JSONValueProtocol

AGE_BANDS = ((65, "65 or over"), (35, "35 to 64"), (18, "18 to 34"), (0, "under 18"))


class Profile(MRJob):
    INPUT_PROTOCOL = JSONValueProtocol
    OUTPUT_PROTOCOL = JSONValueProtocol

    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--year", type=int, required=True)

    def mapper_init(self):
        # The distributed cache puts the file in the task's working directory, on every engine.
        with open("regions", encoding="utf-8-sig", newline="") as table:
            self.regions = {row["country"]: row["region"] for row in csv.DictReader(table)}

    def mapper(self, _, user):
        region = self.regions.get(user["country"])
        if region is None:
            self.increment_counter("users", "without_region")
        profile = {
            "id": user["id"],
            "region": region,
            "age": self.age_band(user["born"]),
            "academic": "edu" in user["email"].rpartition("@")[2].split("."),
        }
        yield None, profile

    def age_band(self, born):
        if born is None:
            return None
        return next((band for age, band in AGE_BANDS if self.options.year - born >= age), None)
