"""Wilson's interval for a share."""

import math


def wilson(share: float, count: float, z: float = 1.645) -> tuple[float, float]:
    """By default at 90%."""
    centre = (share * count + z * z / 2) / (count + z * z)
    reach = z * math.sqrt(max(share * (1 - share), 0) * count + z * z / 4) / (count + z * z)
    return max(0.0, centre - reach), min(1.0, centre + reach)
