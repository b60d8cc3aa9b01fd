"""Write a made-up month of customers for docs/retraining.md: python make_customers.py january"""

import csv
import math
import random
import sys

month = sys.argv[1]
draw = random.Random(month)


def customer():
    """The inputs, and whether the customer left. After January, a high bill drives people away."""
    tenure, bill = draw.randint(1, 72), round(draw.uniform(20, 120), 2)
    plan = draw.choice(["monthly", "yearly"])
    per_month, per_dollar = (-0.04, 0.005) if month == "january" else (-0.01, 0.04)
    log_odds = 0.5 + per_month * tenure - (plan == "yearly") + per_dollar * (bill - 70)
    left = draw.random() < 1 / (1 + math.exp(-log_odds))
    return [tenure, bill, plan], "yes" if left else "no"


def write(name, header, rows):
    with open(name, "w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


inputs = ["tenure", "bill", "plan"]
customers = {f"{month}-{number}": customer() for number in range(2000)}
write(f"{month}.csv", ["id", *inputs], ([id, *row] for id, (row, _) in customers.items()))
write(f"{month}-outcomes.csv", ["id", "outcome"], ([id, x] for id, (_, x) in customers.items()))
if month == "january":
    earlier = (customer() for _ in range(2000))
    write("january-history.csv", [*inputs, "left"], ([*row, left] for row, left in earlier))
