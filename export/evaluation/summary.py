"""The findings as a few lines for a terminal."""

from collections.abc import Iterator
from pathlib import Path

from sightcheck.export.evaluation.advice import advise
from sightcheck.export.evaluation.results import Evaluation
from sightcheck.runtime.frames.frame import as_text


def _of_segmenter(each: Evaluation) -> Iterator[str]:
    if miou := each.miou:
        estimated = f"{miou.estimate:.1%} ({miou.low:.1%} to {miou.high:.1%})"
        yield f"  mIoU:           true {miou.truth:.1%}, estimated {estimated}"
    for kind, remark in ("image", f" (AUROC against {each.ood_against})"), ("region", " (AUROC)"):
        found = {name: getattr(separation, kind) for name, separation in (each.ood or {}).items()}
        if figures := [f"{name} {auroc:.2f}" for name, auroc in found.items() if auroc is not None]:
            yield f"  {kind.capitalize() + ' OOD:':16}{', '.join(figures)}{remark}"


def summarise(sets: list[Evaluation], report: Path | None) -> str:
    lines = [f"- {item.action} {item.reason}" for item in advise(sets)]
    for each in sets:
        estimates = (f"{name} {value:.1%}" for name, value in each.estimates.items())
        gaps = (f"{name} {100 * scores.ece:.1f}" for name, scores in each.calibration.items())
        lines += [
            "",
            f"{each.data}: true {'pixel ' if each.miou else ''}accuracy {each.accuracy:.1%} on {each.frames:,} images",
            f"  Estimates:      {', '.join(estimates)}",
            f"  ECE in points:  {', '.join(gaps)}",
            *_of_segmenter(each),
        ]
    lines.append("")
    missing = sets[0].missing
    for option in dict.fromkeys(missing.values()):
        lines.append(f"For {', '.join(name for name in missing if missing[name] == option)}: export with {option}.")
    lines.append(f"Report: {as_text(report)}" if report else "For charts and pictures, add --out report.html.")
    return "\n".join(lines)
