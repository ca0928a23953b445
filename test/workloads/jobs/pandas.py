#!/usr/bin/python3 -IB
"""A data analysis: a CSV round trip, a group-by, and a chart drawn with a cold font cache."""

import base64
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

random = np.random.default_rng(1)
sales = pd.DataFrame({"region": random.choice(["north", "south", "east", "west"], 50_000),
                      "units": random.integers(1, 100, 50_000)})
sales.to_csv("sales.csv", index=False)
totals = pd.read_csv("sales.csv").groupby("region")["units"].sum()
print(totals.to_string())

totals.plot.bar(title="Units by region", rot=0)
plt.savefig("chart.png")
print("artifact chart.png", base64.b64encode(Path("chart.png").read_bytes()).decode())
