"""The findings as a few lines for a terminal."""

from pathlib import Path

from sightcheck.export.evaluation.advice import advise
from sightcheck.export.evaluation.results import Evaluation
from sightcheck.runtime.sources import as_text


def summarise(sets: list[Evaluation], report: Path | None) -> str:
    lines = [f"- {item.action} {item.reason}" for item in advise(sets)]
    for each in sets:
        estimates = (f"{name} {value:.1%}" for name, value in each.estimates.items())
        gaps = (f"{name} {100 * scores.ece:.1f}" for name, scores in each.calibration.items())
        lines += [
            "",
            f"{each.data}: true accuracy {each.accuracy:.1%} on {each.frames:,} images",
            f"  Estimates:      {', '.join(estimates)}",
            f"  ECE in points:  {', '.join(gaps)}",
        ]
    lines.append("")
    missing = sets[0].missing
    for option in dict.fromkeys(missing.values()):
        lines.append(f"For {', '.join(name for name in missing if missing[name] == option)}: export with {option}.")
    lines.append(f"Report: {as_text(report)}" if report else "For charts and pictures, add --out report.html.")
    return "\n".join(lines)
