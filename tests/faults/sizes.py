"""`make stress` runs these tests at full size."""

import os


def size(quick, full):
    return full if os.environ.get("STRESS") else quick
