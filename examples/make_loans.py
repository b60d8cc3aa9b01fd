"""Write made-up loans for docs/scorecards.md: loans.csv, and later.csv of the year after."""

import csv
import math
import random

draw = random.Random(1)


def loan(number):
    """Some applicants have no file at the bureau, and a few have its code 9999 for a frozen one."""
    age, debt = draw.randint(19, 75), round(draw.betavariate(2, 5), 2)
    home = draw.choice(["mortgage", "own", "rent"])
    late = draw.choices([0, 1, 2, 3, "", 9999], [60, 15, 8, 5, 10, 2])[0]
    log_odds = -3.6 + 4 * debt + 0.8 * (age < 25) - 0.5 * (age >= 50) + 0.5 * (home == "rent")
    log_odds += {"": 0.8, 9999: -0.7}.get(late) or 0.6 * late
    has_defaulted = draw.random() < 1 / (1 + math.exp(-log_odds))
    sex = draw.choice(["female", "male"])
    return [number, sex, age, debt, home, late, "yes" if has_defaulted else "no"]


for name, numbers in (("loans.csv", range(8000)), ("later.csv", range(8000, 12_000))):
    with open(name, "w", newline="") as file:
        header = ["id", "sex", "age", "debt", "home", "late", "defaulted"]
        csv.writer(file, lineterminator="\n").writerows([header, *map(loan, numbers)])
