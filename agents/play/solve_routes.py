"""A participant's endpoints. None of them returns a task's name or any part of a target."""

import threading
from typing import Annotated

from fastapi import APIRouter
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, Field

from agents.play import StaleError
from agents.play.attempt import Attempt
from agents.play.catalog import PRACTICE, Catalog, Entry, Playlist
from agents.play.output_directory import OutputDirectory
from agents.play.progress import Progress, ProgressStore
from o2arc_gym.grids import MAX_CELLS, NUM_COLORS

Coordinate = Annotated[int, Field(ge=-1000, le=1000)]


class OpenRequest(BaseModel):
    """A participant and a puzzle.

    Attributes:
        participant: The participant's code.
        playlist: The playlist's name; empty for the command's.
        number: The puzzle's index; None for the first one with no submission.
    """

    participant: str = ""
    playlist: str = ""
    number: int | None = Field(None, ge=0, le=10**9)


class EditRequest(OpenRequest):
    """A gesture on a puzzle.

    Attributes:
        key: The key of the puzzle that the client shows.
        revision: The revision that the client shows.
        gesture: "submit", "confirm", or one for ``Attempt.apply_edit``.
        cells: The gesture's (row, col) cells.
        color: The colour that "pick" selects.
        preview: Whether to return the result without storing it.
    """

    key: str
    revision: int
    gesture: str
    cells: list[tuple[Coordinate, Coordinate]] = Field([], max_length=10 * MAX_CELLS)
    color: int | None = Field(None, ge=0, lt=NUM_COLORS)
    preview: bool = False


def create_solve_router(catalog: Catalog, directory: OutputDirectory) -> APIRouter:
    """Create ``/open`` and ``/edit``, which store progress and traces in ``directory``."""
    router = APIRouter()
    lock = threading.Lock()

    @router.post("/open")
    def open_puzzle(request: OpenRequest) -> Response:
        store = ProgressStore(directory, request.participant)
        playlist = catalog.get_playlist(request.playlist)
        with lock:
            outcomes_by_key = store.load_outcomes({entry.key for entry in playlist.entries})
            outcomes = [outcomes_by_key.get(entry.key, "") for entry in playlist.entries]
            # A puzzle whose progress is unreadable (None) is opened only by its number.
            number = [*outcomes, ""].index("") if request.number is None else request.number
            position = {
                "participant": store.participant,
                "number": number,
                "outcomes": [outcome or "" for outcome in outcomes],
            }
            if outcomes and number >= len(outcomes):
                return JSONResponse(position | {"number": len(outcomes), "ended": True})
            entry = playlist.get_entry(number)
            progress = store.load_progress(entry.key)
            if progress is None:
                progress = Progress()
                store.save_progress(entry.key, progress)  # records the start time
        view = Attempt(entry.puzzle, progress).serialize_view()
        editor = {"resizable": entry.puzzle.resizable, "view": view}
        return JSONResponse(position | entry.to_public_json() | editor)

    @router.post("/edit")
    def edit_puzzle(request: EditRequest) -> Response:
        store = ProgressStore(directory, request.participant)
        entry = _get_edited_entry(catalog.get_playlist(request.playlist), request)
        can_restart_solved = not catalog.is_study or bool(request.playlist)
        with lock:
            return JSONResponse(_apply_request(store, entry, request, can_restart_solved))

    return router


def _get_edited_entry(playlist: Playlist, request: EditRequest) -> Entry:
    """Return the request's entry, or raise ``StaleError`` if the client shows another."""
    number = request.number or 0
    is_past_end = 0 < len(playlist.entries) <= number
    if is_past_end or playlist.get_entry(number).key != request.key:
        raise StaleError("The server now has another puzzle here, so that was not done.")
    return playlist.get_entry(number)


def _apply_request(
    store: ProgressStore, entry: Entry, request: EditRequest, can_restart_solved: bool
) -> dict[str, object]:
    """Apply an edit or a submission, store it unless it is a preview, and return the new view."""
    progress = store.load_progress(entry.key)
    if progress is None or progress.revision != request.revision:
        raise StaleError("This puzzle was changed in another window, so that was not done.")
    attempt = Attempt(entry.puzzle, progress)
    if attempt.is_solved and not (can_restart_solved and request.gesture == "afresh"):
        return attempt.serialize_view()
    if request.gesture in ("submit", "confirm"):
        if warning := attempt.detect_accidental_submit(request.gesture == "confirm"):
            return attempt.serialize_view() | {"warning": warning}
        submission = attempt.submit_answer()
        if request.playlist != PRACTICE and not request.preview:
            store.save_trace(entry.key, submission)
    else:
        attempt.apply_edit(request.gesture, request.cells, request.color)
    if not request.preview:
        attempt.progress.revision += 1
        store.save_progress(entry.key, attempt.progress)
    return attempt.serialize_view()
