"""`sightcheck demo`."""


def demo() -> None:
    """Export a small model, then watch it as conditions worsen and recover."""
    from sightcheck.demo.show import show

    show()
