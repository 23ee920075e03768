"""Wilson's interval for a share."""

import math

NORMAL_90 = 1.645
"""A 90% interval reaches this many standard deviations to each side."""


def wilson(share: float, count: float, z: float = NORMAL_90) -> tuple[float, float]:
    centre = (share * count + z * z / 2) / (count + z * z)
    reach = z * math.sqrt(max(share * (1 - share), 0) * count + z * z / 4) / (count + z * z)
    return max(0.0, centre - reach), min(1.0, centre + reach)
