"""A filled-in report for tests of what carries one."""

from sightcheck.runtime.messages.report import DeviceReport


def device_report(**changes: object) -> DeviceReport:
    fields = {
        "device": "gate-3",
        "boot": "9f2c",
        "sequence": 41,
        "time": "2027-01-01T08:00:00Z",
        "uptime": 2460.0,
        "model": "signs-7be1",
        "backend": "cpu",
        "frames": 300,
        "effective_frames": 42,
        "accuracy": {"estimate": 0.71, "low": 0.64, "high": 0.78, "baseline": 0.94, "floor": 0.85, "alarm": True},
        "shift": {"status": "shifted", "cause": "blurred", "frechet_distance": 3.5},
        "precision": {"stop": 0.9},
        "broken": {"sharpness": 12},
        "since_last": {"frames": 30, "expected_right": 21.3, "unreadable": 0, "dropped": 2},
    }
    return DeviceReport.model_validate(fields | changes)
