"""The web UI's server: its request checks, its static files and its routers."""

import hashlib
import mimetypes
import socket
import sys
import warnings
import webbrowser
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from gymnasium.error import DependencyNotInstalled

from agents.play import StaleError
from agents.play.catalog import PRACTICE, Catalog
from agents.play.gestures import compile_kernels
from agents.play.output_directory import OutputDirectory
from agents.play.researcher_routes import (
    AsciiJSONResponse,
    create_review_router,
    create_watch_router,
)
from agents.play.reviewing import Review
from agents.play.solve_routes import create_solve_router
from agents.play.trace_store import TraceStore
from agents.play.watchable_policies import WatchablePolicies
from o2arc_gym.grids import SizeLike
from o2arc_gym.render.text import ARC_COLORS, DARK_COLORS

HOST = "127.0.0.1"
_MAX_BODY_BYTES = 500_000
_RESPONSE_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "cache-control": "no-store",
}
_MIME_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


def _find_rejection_reason(request: Request, port: int) -> str | None:
    """Return why a request is forbidden: a wrong host, another origin, or its size; else None."""
    headers = request.headers
    allowed_hosts = [f"{name}:{port}".removesuffix(":80") for name in (HOST, "localhost")]
    if headers.get("host") not in allowed_hosts:
        return f"open this page as http://{HOST}:{port}"
    expected_origin = f"http://{headers['host']}"
    is_cross_origin = headers.get("origin", expected_origin) != expected_origin
    if request.url.path != "/":
        is_cross_origin |= headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
    if is_cross_origin:
        return "cross-origin requests are not allowed"
    length = headers.get("content-length", "0")
    if "transfer-encoding" in headers or not length.isdigit() or int(length) > _MAX_BODY_BYTES:
        return f"a request needs a content-length of at most {_MAX_BODY_BYTES:,} bytes"
    return None


def create_app(
    catalog: Catalog, policies: WatchablePolicies, store: TraceStore, *, threshold: int, port: int
) -> FastAPI:
    """Create the application, which accepts only same-origin requests to this machine.

    Args:
        catalog: The playlists.
        policies: The policies for Watch.
        store: The traces for Review. New ones are written to its directory.
        threshold: The expert filter's maximum number of steps.
        port: The port that requests must name in their Host header.
    """
    app = FastAPI(openapi_url=None)

    @app.middleware("http")
    async def check_request(
        request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        if reason := _find_rejection_reason(request, port):
            return JSONResponse({"detail": reason}, 403)
        try:
            response = await call_next(request)
        except (ValueError, OSError, DependencyNotInstalled) as error:
            status_code = 409 if isinstance(error, StaleError) else 400
            response = AsciiJSONResponse({"detail": str(error)}, status_code)
        response.headers.update(_RESPONSE_HEADERS)
        return response

    @app.get("/api/setup")
    def get_setup() -> Response:
        first_key = catalog.get_playlist("").get_entry(0).key
        identity = f"{store.directory.root} {first_key}".encode(errors="replace")
        practice_entry = catalog.get_playlist(PRACTICE).get_entry(0)
        setup = {
            "id": hashlib.sha256(identity).hexdigest()[:16],
            "study": catalog.is_study,
            "task": catalog.single_task,
            "practice": PRACTICE,
            "sample": practice_entry.to_public_json()["demonstrations"],
            "colors": ARC_COLORS,
            "dark": DARK_COLORS,
        }
        return AsciiJSONResponse(setup)

    @app.get("/api/names")
    def list_names() -> Response:
        names = {"tasks": catalog.list_names(), "directory": str(store.directory.root)}
        return AsciiJSONResponse(names)

    app.include_router(create_solve_router(catalog, store.directory), prefix="/api")
    app.include_router(create_watch_router(catalog, policies), prefix="/api")
    app.include_router(create_review_router(store, Review(store, threshold)), prefix="/api")
    for suffix, mime_type in _MIME_TYPES.items():
        mimetypes.add_type(mime_type, suffix)  # Windows's registry may map them to other types
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def run_server(
    tasks: Sequence[str],
    trace_directory: Path,
    *,
    split: str = "test",
    size: SizeLike | None = None,
    puzzle_count: int | None = None,
    agent: str | None = None,
    threshold: int = 6,
    port: int = 8014,
    open_browser: bool = True,
) -> None:
    """Serve the web UI on the loopback interface until interrupted, and print its address.

    Args:
        tasks: Task names, ids, collections, files, directories, or a .txt list of those.
        trace_directory: Where traces, progress and grades are stored.
        split: Which pairs of real tasks to play.
        size: The size of generated puzzles.
        puzzle_count: The number of puzzles of each generated task in a study.
        agent: The file of an agent to offer in Watch.
        threshold: The expert filter's maximum number of steps.
        port: The TCP port; 0 takes any free one.
        open_browser: Whether to open the address in the default browser.

    Raises:
        ValueError: If a task cannot be played, or the port is invalid or in use.
    """
    if not 0 <= port < 2**16:
        raise ValueError(f"port is {port}; expected 0 to 65535")
    catalog = Catalog(
        tasks,
        split=split,
        size=size,
        puzzle_count=puzzle_count,
        trace_directory=trace_directory.expanduser(),
    )
    for task_id in catalog.skipped_task_ids:
        warnings.warn(f"task {task_id} has no {split} pair, and is left out", stacklevel=2)
    policies = WatchablePolicies(agent)
    store = TraceStore(OutputDirectory(trace_directory), catalog.tasks)
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise ValueError(f"cannot use port {port} ({error.strerror}); change --port") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # saves 40 ms per response
        port = listener.getsockname()[1]
        app = create_app(catalog, policies, store, threshold=threshold, port=port)
        compile_kernels()
        address = f"http://{HOST}:{port}"
        print(f"Open {address} - traces go to {store.directory.root}. Ctrl-C stops.")
        if catalog.is_study:
            print(f"Participants see no answers. Review and Watch are at {address}/#view=review")
        sys.stdout.flush()
        if open_browser:
            webbrowser.open(address)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
