"""The false-positive rate and the power of `compare`'s test, in seeded simulations.

python benchmarks/compare_error_rates.py [TRIAL_COUNT]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from score_distributions import ALTERNATIVE_CASES, NULL_CASES, measure_rejection_rate

SEED_COUNTS = ((5, 5), (10, 10), (25, 12), (25, 25))

if __name__ == "__main__":
    trial_count = int(sys.argv[1]) if sys.argv[1:] else 10_000
    for title, cases in (("false positives", NULL_CASES), ("power", ALTERNATIVE_CASES)):
        print(f"{title + ', by seed counts':40}", *(f"{first:>3}:{second:<3}" for first, second in SEED_COUNTS))
        for name, sample in cases.items():
            rates = (measure_rejection_rate(sample, seed_counts, trial_count) for seed_counts in SEED_COUNTS)
            print(f"{name:40}", *(f"{rate:7.1%}" for rate in rates), flush=True)
