"""The local web server of the review page, and the JSON API that the page uses."""

import mimetypes
import secrets
import socket
import threading
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import uvicorn
from pydantic import Field, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from harness.audio import Samples, read_span
from harness.errors import HarnessError
from harness.review import media
from harness.review.session import Review

LOOPBACK_ADDRESS = "127.0.0.1"
MAX_BODY_BYTES = 1_000_000
RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src data:; media-src blob:; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Api:
    """The endpoints. Their parameters come from a request's query or its JSON body."""

    def __init__(self, review: Review) -> None:
        self.review = review

    def get_queue(
        self,
        count: Annotated[int, Field(ge=1, le=100)],
        label: str | None = None,
        check: bool = False,
    ) -> dict[str, Any]:
        review = self.review
        label = next(iter(review.classes), None) if label is None else label
        candidates, estimates = [], []
        if label is not None:
            list_rows = review.list_checks if check else review.list_candidates
            candidates = [self._add_view(row) for row in _to_records(list_rows(label, count))]
            estimates = _to_records(review.estimate_precision(label)) if check else []
        counts = review.count_verdicts()
        thresholds = review.search.model.thresholds if review.search else {}
        classes = [
            {
                "name": name,
                "yes": counts[name, "yes"],
                "no": counts[name, "no"],
                "threshold": thresholds.get(name),
            }
            for name in review.classes
        ]
        summary = {
            "title": review.directory.resolve().name,
            "recording_count": len(review.recordings),
            "hours": review.hours,
            "has_model": review.search is not None,
            "classes": classes,
        }
        return {
            "label": label,
            "candidates": candidates,
            "estimates": estimates,
            "summary": summary,
        }

    def save_verdicts(
        self,
        add: list[dict[str, Any]],
        remove: tuple[dict[str, Any], ...] = (),
        check: bool = False,
    ) -> dict[str, Any]:
        return {"replaced": self.review.save_verdicts(add, remove=remove, check=check)}

    def learn(self) -> dict[str, Any]:
        return {"is_changed": self.review.learn()}

    def save_threshold(self, label: str, threshold: float) -> dict[str, Any]:
        self.review.save_threshold(label, threshold)
        return {}

    def get_spectrogram(
        self,
        filename: str,
        start: NonNegative,
        end: NonNegative,
        low: NonNegative,
        high: NonNegative,
    ) -> Response:
        samples, rate = self._read_view(filename, start, end)
        if not low + 1 <= high <= rate / 2:
            raise HarnessError(f"The band must be at least 1 Hz wide, and end by {rate / 2:g} Hz.")
        return Response(media.render_spectrogram(samples, rate, low, high), media_type="image/png")

    def get_audio(
        self,
        filename: str,
        start: NonNegative,
        end: NonNegative,
        slowdown: Annotated[int, Field(ge=1, le=20)] = 1,
    ) -> Response:
        samples, rate = self._read_view(filename, start, end)
        return Response(media.encode_audio(samples, rate, slowdown), media_type="audio/wav")

    def _read_view(self, filename: str, start: float, end: float) -> tuple[Samples, int]:
        if filename not in self.review.recordings:
            raise HarnessError(f"'{filename}' is not one of the reviewed recordings.")
        end = min(end, start + media.MAX_VIEW_SECONDS)
        return read_span(self.review.recordings[filename].path, start, end)

    def _add_view(self, row: dict[str, Any]) -> dict[str, Any]:
        audio = self.review.recordings[row["filename"]]
        rate = audio.sample_rate
        start, end = media.choose_view(row["onset"], row["offset"], audio.duration, rate)
        return {**row, "view": {"start": start, "end": end, "sample_rate": rate}}


def _to_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows of `table` with None for NaN, which JSON lacks."""
    return table.astype(object).where(table.notna(), None).to_dict("records")  # type: ignore


def create_app(review: Review, token: str) -> Starlette:
    """Return the application, which answers only under the path `/{token}/`."""
    api, review_lock = Api(review), threading.Lock()

    def create_route(
        path: str, method: str, function: Callable[..., Any], is_locked: bool = True
    ) -> Route:
        validated = validate_call(function)

        def call(arguments: dict[str, Any]) -> Response:
            with review_lock if is_locked else nullcontext():
                result = validated(**arguments)
            return result if isinstance(result, Response) else JSONResponse(result)

        async def respond(request: Request) -> Response:
            try:
                if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
                    raise HarnessError(f"A request may have at most {MAX_BODY_BYTES:,} bytes.")
                arguments = await request.json() if method == "POST" else request.query_params
                return await run_in_threadpool(call, dict(arguments))
            except (HarnessError, OSError, ValueError, TypeError) as error:
                return PlainTextResponse(str(error), 400)

        return Route(f"/api/{path}", respond, methods=[method])

    async def require_token(request: Request, call_next: RequestResponseEndpoint) -> Response:
        first_segment = request.scope["path"].lstrip("/").partition("/")[0]
        if secrets.compare_digest(first_segment.encode(), token.encode()):
            response = await call_next(request)
        else:
            response = PlainTextResponse(
                "Open the whole address that `harness review` printed.", 403
            )
        response.headers.update(RESPONSE_HEADERS)
        return response

    routes = [
        create_route("queue", "GET", api.get_queue),
        create_route("verdicts", "POST", api.save_verdicts),
        create_route("learn", "POST", api.learn),
        create_route("threshold", "POST", api.save_threshold),
        create_route("spectrogram", "GET", api.get_spectrogram, is_locked=False),
        create_route("audio", "GET", api.get_audio, is_locked=False),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    middleware = [
        # Any port is allowed, since an SSH tunnel may change it.
        Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK_ADDRESS, "localhost"]),
        Middleware(BaseHTTPMiddleware, dispatch=require_token),
    ]
    return Starlette(routes=[Mount(f"/{token}", routes=routes)], middleware=middleware)


class ReviewServer:
    """Listens on the loopback interface from its creation. `port` 0 selects a free port."""

    def __init__(self, review: Review, port: int) -> None:
        token = secrets.token_urlsafe(24)
        try:
            self.listener = socket.create_server((LOOPBACK_ADDRESS, port))
        except OSError as error:
            raise HarnessError(f"Cannot listen on --port {port}: {error.strerror}.") from None
        self.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{LOOPBACK_ADDRESS}:{self.listener.getsockname()[1]}/{token}/"
        # Windows takes this type from its registry, where it may be text/plain.
        mimetypes.add_type("text/javascript", ".js")
        config = uvicorn.Config(create_app(review, token), log_level="warning", lifespan="off")
        self.server = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until an interrupt, or until `server.should_exit` is set."""
        self.server.run([self.listener])
