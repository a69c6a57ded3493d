"""The endpoints of the Watch and Review views, which reveal task names and targets."""

import io
import json
import re
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Query
from fastapi.responses import JSONResponse, Response

import traces
from agents.play import StaleError
from agents.play.catalog import Catalog
from agents.play.gestures import serialize_editor
from agents.play.reviewing import Review, TraceFilter, get_task_title
from agents.play.trace_store import TraceStore
from agents.play.watchable_policies import WatchablePolicies
from o2arc_gym import Hand
from traces.logs.events import MAX_EVENTS

BodyString = Annotated[str, Body()]
QueryIndex = Annotated[int, Query(ge=-1, le=10**9)]


class AsciiJSONResponse(JSONResponse):
    """A JSON response with escapes, so that it can contain file names that are not valid UTF-8."""

    def render(self, content: object) -> bytes:
        """Serialize ``content`` as ASCII."""
        return json.dumps(content).encode()


def _build_download(contents: bytes, file_name: str) -> Response:
    headers = {"content-disposition": f'attachment; filename="{file_name}"'}
    return Response(contents, headers=headers, media_type="application/octet-stream")


def create_watch_router(catalog: Catalog, policies: WatchablePolicies) -> APIRouter:
    """Create ``/players``, ``/watch`` and ``/step``, which roll out and replay ``policies``."""
    router = APIRouter()

    @router.get("/players")
    def list_policies(playlist: str, number: QueryIndex) -> Response:
        puzzles = catalog.get_playlist(playlist)
        if puzzles.entries:
            number = min(number, len(puzzles.entries) - 1)
        number = max(number, 0)
        entry = puzzles.get_entry(number)
        details = {
            "number": number,
            "count": len(puzzles.entries),
            "title": entry.title,
            "players": list(policies.list_rollouts(entry)),
        }
        return AsciiJSONResponse(entry.to_public_json() | details)

    @router.get("/watch")
    def run_rollout(playlist: str, number: QueryIndex, key: str, player: str) -> Response:
        entry = catalog.get_playlist(playlist).get_entry(number)
        if entry.key != key:
            raise StaleError("The server now has another puzzle here.")
        rollouts = policies.list_rollouts(entry)
        if player not in rollouts:
            raise ValueError(f"{player!r} cannot play this puzzle")
        steps = rollouts[player]()
        episode = traces.Episode.from_puzzle(
            entry.puzzle, [step["action"] for step in steps], "policy"
        )
        target = None if entry.puzzle.target is None else entry.puzzle.target.tolist()
        return JSONResponse(
            {"steps": steps, "frame": episode.frame, "outcome": episode.verdict, "target": target}
        )

    @router.post("/step")
    def replay_actions(
        input: Annotated[list[list[int]], Body()],
        actions: Annotated[list[int], Body(max_length=10 * MAX_EVENTS)],
        frame: Annotated[int, Body(ge=0)] = 0,
    ) -> Response:
        hand = Hand(input, frame > 0, frame)
        hand.press(*actions)
        return JSONResponse(serialize_editor(hand))

    return router


def create_review_router(store: TraceStore, review: Review) -> APIRouter:
    """Create the endpoints that list, grade and export the traces in ``store``."""
    router = APIRouter()

    @router.get("/traces")
    def list_traces(
        text: str = "",
        show: str = "all",
        page: QueryIndex = 0,
        opened: str = "",
        rescan: bool = True,
        wait: bool = True,
    ) -> Response:
        listing = review.list_page(TraceFilter(text, show), page, opened, rescan=rescan, wait=wait)
        return AsciiJSONResponse(listing)

    @router.get("/trace")
    def get_trace(trace_id: Annotated[str, Query(alias="id")]) -> Response:
        return AsciiJSONResponse(review.serialize_trace(trace_id))

    @router.post("/grade")
    def save_grade(
        trace_id: Annotated[str, Body(alias="id")],
        field: Annotated[Literal["grade", "note"], Body()],
        value: BodyString,
        replaces: Annotated[list[str], Body()],
    ) -> Response:
        record_id = store.save_grade(store.get_log(trace_id), field, value, replaces)
        return AsciiJSONResponse(review.serialize_grade(trace_id) | {"recordId": record_id})

    @router.get("/listing")
    def export_trace(trace_id: Annotated[str, Query(alias="id")]) -> Response:
        log = store.get_log(trace_id)
        stem = re.sub("[^A-Za-z0-9]+", "-", get_task_title(log.task_id))[:60].strip("-")
        contents = json.dumps(traces.to_listing(log)).encode()
        return _build_download(contents, f"{stem}-{log.key[:8]}.json")

    @router.get("/dataset")
    def export_dataset() -> Response:
        logs = review.list_good_logs()
        if not logs:
            raise ValueError("No trace is graded good yet.")
        buffer = io.BytesIO()
        traces.Dataset(logs).write(buffer)
        return _build_download(buffer.getvalue(), "good.npz")

    return router
