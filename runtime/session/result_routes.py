"""The routes by which applications get results: the latest, a stream of events, and the answer to a posted image."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import ExitStack, aclosing, suppress
from functools import partial

import anyio
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from pydantic_core import from_json
from starlette.types import Receive, Scope, Send

from sightcheck.runtime.delivery.broadcast import Broadcast
from sightcheck.runtime.frames.image_files import Unreadable
from sightcheck.runtime.frames.posted_images import SPEC, TooManyPosts
from sightcheck.runtime.net.http_server import read_body
from sightcheck.runtime.session.served_cameras import ServedCameras

MAX_LISTENERS, MAX_IMAGE_BYTES = 32, 16 << 20
POST_SECONDS = 30.0
QUIET_SECONDS = 15.0
"""After so long without a result, a comment keeps proxies from ending the stream."""
UNBUFFERED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


def add_result_routes(app: FastAPI, cameras: ServedCameras) -> None:
    @app.get("/result", dependencies=[Depends(cameras.loaded)])
    async def latest(device: str | None = None) -> Response:
        return cameras.answer(device, lambda each: from_json(each.results.latest or b"null"))

    @app.get("/results", dependencies=[Depends(cameras.loaded)])
    async def stream(device: str | None = None) -> Response:
        broadcasts = [each.results for each in cameras.chosen(device)]
        if any(len(each.listeners) >= MAX_LISTENERS for each in broadcasts):
            raise HTTPException(429, f"A camera has {MAX_LISTENERS} listeners already: use --publish-results for more.")
        return _EventStream(broadcasts)

    async def post_frame(request: Request) -> Response:
        await cameras.loaded()
        if not (posted := cameras.one(request.query_params.get("device")).session.posted):
            raise HTTPException(409, f"This camera has a source of its own: run one whose source is `{SPEC}`.")
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(415, "Send the image's bytes as the whole body, as curl's --data-binary does.")
        try:
            with posted.place(), anyio.fail_after(POST_SECONDS):
                answer = await asyncio.wrap_future(posted.post(await read_body(request, MAX_IMAGE_BYTES)))
        except TooManyPosts as limit:
            raise HTTPException(429, str(limit), {"Retry-After": "1"}) from None
        except TimeoutError:
            raise HTTPException(408, f"The image was not received and scored in {POST_SECONDS:g} seconds.") from None
        except Unreadable as cause:
            raise HTTPException(422, f"The body {cause}.") from None
        return Response(answer, media_type="application/json")

    app.add_route("/frames", post_frame, ["POST"])  # a plain route, as the others take only small bodies


class _EventStream(StreamingResponse):
    def __init__(self, broadcasts: Sequence[Broadcast]) -> None:
        self._events = _events(broadcasts)
        super().__init__(self._events, headers=UNBUFFERED, media_type="text/event-stream")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._events):  # or a listener that has gone would stay until garbage is collected
            await super().__call__(scope, receive, send)


async def _events(broadcasts: Sequence[Broadcast]) -> AsyncGenerator[bytes, None]:
    news = asyncio.Event()
    wake = partial(asyncio.get_running_loop().call_soon_threadsafe, news.set)
    with ExitStack() as stack:
        listeners = [stack.enter_context(each.listen(wake)) for each in broadcasts]
        yield b": listening\n\n"
        while True:
            news.clear()
            is_over = all(each.is_over for each in broadcasts)
            if results := [result for listener in listeners if (result := listener.take())]:
                yield b"".join(b"data: %s\n\n" % result for result in results)
                await asyncio.sleep(0)  # a write that need not wait gives other requests no turn
            elif is_over:
                return
            else:
                with suppress(TimeoutError), anyio.fail_after(QUIET_SECONDS):
                    await news.wait()
                if not news.is_set():
                    yield b": no results\n\n"
