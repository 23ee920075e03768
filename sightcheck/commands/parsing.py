"""How every command reads its words."""

from collections import Counter
from typing import Any

from typer import BadParameter
from typer.core import TyperCommand, TyperOption

TAKE_SEVERAL = "--data", "--unlabelled"


class Command(TyperCommand):
    """Refuses a second value for an option that takes one. Typer would keep the last in silence.

    An option that takes several words says so when it fails, which Typer does not.
    """

    def parse_args(self, context: Any, args: list[str]) -> list[str]:
        values, _, given = self.make_parser(context).parse_args(list(args))
        for option, count in Counter(given).items():
            is_single = isinstance(option, TyperOption) and not option.multiple
            if count > 1 and is_single and (not getattr(option, "is_flag", False) or option.secondary_opts):
                context.fail(f"{'/'.join(option.opts + option.secondary_opts)} is given {count} times: give it once.")
        try:
            return super().parse_args(context, args)
        except BadParameter as error:
            if isinstance(failed := error.param, TyperOption) and failed.nargs > 1:
                typed = f", not {' '.join(values[failed.name])!r}" if failed.name in values else ""
                error.message = f"give {failed.nargs} values with spaces between them, as {failed.metavar}{typed}."
            raise


class DataTakesSeveral(Command):
    """Reads `--data a b` as `--data a --data b`, which is the only form that Typer knows."""

    def parse_args(self, context: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        last = None
        for word in args:
            joined = spread[-1].partition("=")[0] if spread and "=" in spread[-1] else None
            option = next((each for each in (*spread[-2:-1], joined) if each in TAKE_SEVERAL), None)
            if option and not word.startswith("-"):
                last = len(spread)
                spread.append(option)
            spread.append(word)
        values, _, _ = self.make_parser(context).parse_args(list(spread))
        if last is not None and not isinstance(values.get(self.params[0].name or ""), str):
            del spread[last]  # the last of those words is the model or the bundle
        return super().parse_args(context, spread)
