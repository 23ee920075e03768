"""What `export` and `evaluate` print."""

from collections.abc import Iterator
from pathlib import Path

from sightcheck.export.evaluation.advice import advise
from sightcheck.export.evaluation.results import Evaluation, Versus
from sightcheck.export.evaluation.verdict import whether_to_ship
from sightcheck.export.registry import exporter_for
from sightcheck.runtime.bundle.manifest import Manifest
from sightcheck.runtime.frames.frame import as_text
from sightcheck.runtime.messages.contrast import in_points

FILES_NAMED = 3


def describe_bundle(manifest: Manifest, folder: Path) -> str:
    measured, image = manifest.measured, manifest.preprocessing
    mean, std = (" ".join(f"{value:g}" for value in colour) for colour in (image.mean, image.std))
    steps = f"{image.framing.describe(image.shape)}, RGB divided by 255, mean {mean}, std {std}"
    lines = {
        "Bundle": f"{folder} ({manifest.model}, {len(manifest.classes)} classes)",
        "Preprocessing": steps + ", then as BGR" * image.bgr + "; masks count from 1" * image.reduce_labels,
        "Taps": ", ".join(manifest.taps),
    }
    lines["Accuracy"] = (
        f"unknown, as the {measured.images:,} pictures have no labels"
        if measured.errors is None
        else f"{measured.accuracy:.1%} on {measured.images:,} images"
    )
    if (lost := measured.accuracy_lost) is not None:
        change = f"{'gains' if lost < 0 else 'loses'} {100 * abs(lost):.1f} points"
        lines["Precision"] = f"{manifest.precision}, which {change} against fp32's {measured.accuracy + lost:.1%}"
    ranges = *measured.brightness, *measured.sharpness
    lines["Usual pictures"] = "brightness {:.3f} to {:.3f}, sharpness {:.3f} to {:.3f}".format(*ranges)
    if measured.left_out_error is not None:
        lines["Known limit"] = (
            f"the estimate errs by about {100 * measured.left_out_error:.1f} points on edit families left out of the "
            f"fit ({measured.meta_frames:,} edited images)"
        )
        lines |= exporter_for(manifest.task).describe(manifest)
    return "\n".join([*(f"{name + ':':16}{text}" for name, text in lines.items()), *measured.advice])


def describe_evaluations(sets: list[Evaluation], report: Path | None) -> str:
    marker = exporter_for(sets[0].task).marker
    lines = [f"- {item.action} {item.reason}" for item in [whether_to_ship(sets, marker), *advise(sets, marker)]]
    for each in sets:
        estimates = (f"{name} {value:.1%}" for name, value in each.estimates.items())
        gaps = (f"{name} {100 * scores.ece:.1f}" for name, scores in each.calibration.items())
        lines += [
            "",
            f"{each.data}: true {marker.accuracy_name} {each.accuracy:.1%} on {each.frames:,} images",
            f"  Estimates:      {', '.join(estimates) or 'none'}",
            f"  ECE in points:  {', '.join(gaps) or 'none'}",
            *marker.summary_lines(each),
            *(_describe_versus(each.against) if each.against else ()),
        ]
    lines.append("")
    missing = sets[0].missing
    for option in dict.fromkeys(missing.values()):
        lines.append(f"For {', '.join(name for name in missing if missing[name] == option)}: export with {option}.")
    lines.append(
        f"Report: {as_text(report)}" if report else "For synthetic faults, charts and pictures, add --out report.html."
    )
    return "\n".join(lines)


def _describe_versus(found: Versus) -> Iterator[str]:
    estimate, low, high = map(in_points, (found.estimate, found.low, found.high))
    yield (
        f"  Against:        {found.verdict}, {estimate} points ({low} to {high}) over {found.scenes:,} scenes; "
        f"{found.model} has {found.accuracy:.1%}"
    )
    for heading, images in ("Got better:", found.better), ("Got worse:", found.worse):
        named = [f"{image.file} ({image.before} -> {image.after})" for image in images[:FILES_NAMED]]
        yield f"  {heading:16}{len(images):,} images" + (f", such as {', '.join(named)}" if named else "")
