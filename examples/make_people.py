"""Writes people.csv. The people are synthetic: drawn from normal curves, none of them real."""

from pathlib import Path

import numpy as np

random = np.random.default_rng(1)
lines = ["age,weight,height,sex"]
for _ in range(500):
    male = random.random() < 0.5
    age = random.integers(18, 80)
    height = random.normal(177 if male else 164, 7) - 0.06 * (age - 45)
    mass_index = random.normal(26 if male else 24.5, 3.5) + 0.04 * (age - 45)
    weight = mass_index * (height / 100) ** 2
    lines.append(f"{age},{weight:.1f},{height:.0f},{'male' if male else 'female'}")
Path(__file__).with_name("people.csv").write_text("\n".join(lines) + "\n")
