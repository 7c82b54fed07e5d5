"""The project's own tests. Run them with `pytest test_shop.py`."""

from pathlib import Path

from tasks.testing import check_job

HERE = Path(__file__).parent


def test_cancelled_orders_do_not_count():
    assert "DE\tkonrad\t400" in check_job(f"{HERE}/spending.py", HERE / "orders.jsonl")


def test_a_tie_goes_to_the_first_by_name():
    spending = ["US\tgrace\t1500", "US\tdennis\t1500", "US\tken\t20", "DE\temmy\t900"]
    assert check_job(f"{HERE}/best_customers.py", spending) == ["DE\temmy\t900", "US\tdennis\t1500"]
