"""The cameras that one HTTP server speaks for, and how a request picks among them."""

import asyncio
import time
from collections.abc import Callable, Sequence

from fastapi import HTTPException, Response
from pydantic import TypeAdapter

from sightcheck.runtime.session.reporter import Reporter

LOADING_PATIENCE_SECONDS = 30.0
ANYTHING: TypeAdapter[object] = TypeAdapter(object)


class ServedCameras:
    """With several, `?device=NAME` picks one. Without it, an answer is keyed by their names."""

    def __init__(self, devices: Sequence[Reporter], is_loading: Callable[[], bool]) -> None:
        self._devices, self._is_loading = devices, is_loading

    async def loaded(self) -> None:
        await _wait_while(self._is_loading)

    async def scoring(self) -> None:
        """Live cameras are served sooner than that, while their model loads."""
        await _wait_while(lambda: any(each.session.stream.input.awaits_model for each in self._devices))

    def chosen(self, name: str | None) -> list[Reporter]:
        if not (found := [each for each in self._devices if name in (None, each.name)]):
            raise HTTPException(404, "There is no such device: GET /status names them.")
        return found

    def one(self, name: str | None) -> Reporter:
        if len(found := self.chosen(name)) > 1:
            raise HTTPException(409, "There are several cameras: name one with ?device=NAME.")
        return found[0]

    def answer(self, name: str | None, read: Callable[[Reporter], object]) -> Response:
        found = self.chosen(name)
        content = read(found[0]) if len(found) == 1 else {each.name: read(each) for each in found}
        return Response(ANYTHING.dump_json(content, by_alias=True), media_type="application/json")


async def _wait_while(is_loading: Callable[[], bool]) -> None:
    deadline = time.monotonic() + LOADING_PATIENCE_SECONDS
    while is_loading():
        if time.monotonic() > deadline:
            raise HTTPException(503, "The model is still loading: GET /readyz says when it runs.")
        await asyncio.sleep(0.02)
