"""What export says of the optional methods that it fitted."""

from sightcheck.runtime.bundle.files import extra_file
from sightcheck.runtime.bundle.manifest import Manifest
from sightcheck.runtime.bundle.method_records import HandOff
from sightcheck.runtime.messages.method_names import ESTIMATORS


def describe_methods(manifest: Manifest) -> dict[str, str]:
    """A line of text for each heading."""
    methods, lines = manifest.methods, {}
    if estimators := [name for name in ESTIMATORS if extra_file(name) in manifest.sha256]:
        lines["Estimators"] = ", ".join(estimators + ["cro"] * bool(methods.companions))
    if methods.companions:
        lines["Companions"] = "right on {:.1%} and {:.1%}".format(*methods.companions)
    if methods.reclassified_by:
        lines["Reclassified"] = f"by {methods.reclassified_by} scaling, which took half of the images"
    if methods.calibration:
        lines["Calibrator"] = f"{methods.calibrator}. On held-out folds:"
        lines |= {f"  {name}": f"ECE {of.ece:.2%}, Brier {of.brier:.4f}" for name, of in methods.calibration.items()}
    if methods.hand_off:
        lines["Hand-off"] = _describe_hand_off(methods.hand_off)
    return lines


def _describe_hand_off(hand_off: HandOff) -> str:
    if hand_off.threshold is None:
        return (
            f"EVERY FRAME WILL BE REVIEWED. These images prove an error of {hand_off.bound:.1%} on the surest frames, "
            f"not {hand_off.tolerance:.1%}: raise --tolerance, or add images."
        )
    return (
        f"keeps {hand_off.kept:.1%} of these images, those with a probability from {hand_off.threshold:.3f}; "
        f"their error is at most {hand_off.bound:.2%}, with 95% confidence"
    )
