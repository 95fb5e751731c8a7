"""The functions behind `harness search` and `harness review`."""

import logging
import os
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from harness.audio.paths import list_paths
from harness.errors import HarnessError
from harness.review.detection_table import read_detection_table
from harness.review.session import Review
from harness.search import inputs as layout
from harness.storage.files import AnyPath

logger = logging.getLogger(__name__)

DEFAULT_ENCODER = "frame_mn10"


def search_examples(
    examples: AnyPath,
    audio: AnyPath | Sequence[AnyPath],
    *,
    out: AnyPath,
    encoder: str | dict[str, Any] | None = None,
    store: AnyPath | None = None,
    device: str = "auto",
    plugins: Sequence[AnyPath] = (),
    quiet: bool = False,
) -> pd.DataFrame:
    """Search `audio` for sounds like `examples`, and return the candidates to review next.

    The directory `out` receives them and the model. Any verdicts there are learned from. `encoder`
    is a name, or a mapping of `name` and options; the default is the directory's, or `frame_mn10`.
    """
    from harness.search.session import Search

    directory = Path(out)
    previous = layout.Inputs.read(directory)
    if not (previous and previous.examples):
        for name in layout.INPUTS_FILENAME, layout.MODEL_DIRECTORY, layout.CANDIDATES_FILENAME:
            if (directory / name).exists():
                raise HarnessError(
                    f"{directory / name} is not from a search. Choose another --out."
                )
    inputs = layout.Inputs(
        examples=str(Path(examples).resolve()),
        audio=_resolve_paths(audio),
        encoder=encoder or (previous.encoder if previous else DEFAULT_ENCODER),
        store=str(Path(store).resolve()) if store else None,
        plugins=_resolve_paths(plugins),
        content_hashes=previous.content_hashes if previous else {},
    )
    search = Search(directory, inputs, device, quiet)
    if search.errors:
        summary = f"{len(search.errors)} files could not be read, and were not searched:"
        raise HarnessError("\n".join([summary, *map(str, search.errors)]))
    return search.candidates


def open_review(
    source: AnyPath,
    *,
    audio: AnyPath | Sequence[AnyPath] | None = None,
    out: AnyPath | None = None,
    device: str = "auto",
) -> Review:
    """Open the directory of a search or an earlier review, or a table of detections in `audio`.

    The verdicts on a table go to the directory `out`.
    """
    if (audio is None) != (out is None):
        raise HarnessError("A table of detections needs both --audio and --out.")
    directory = Path(out or source)
    inputs = layout.Inputs.read(directory) if out or directory.is_dir() else None
    if audio is not None:
        if inputs and inputs.examples:
            raise HarnessError(f"{directory} holds a search. Choose another --out.")
        inputs = layout.Inputs(events=str(Path(source).resolve()), audio=_resolve_paths(audio))
    if inputs is None:
        raise HarnessError(
            f"{source} is not the directory of a search or a review. For a table of detections, "
            "pass --audio and --out."
        )
    if inputs.events:
        review = Review(directory, *read_detection_table(Path(inputs.events), inputs.audio))
        inputs.write(directory)
    else:
        from harness.search.session import Search

        search = Search(directory, inputs, device, quiet=False)
        recordings = {name: search.recordings[name] for name in search.index}
        review = Review(directory, recordings, search.detections, search)
        for error in search.errors:
            logger.warning(f"{error} It is left out.")
    return review


def serve_review(review: Review, *, port: int = 0, browser: bool = True, wait: bool = True) -> str:
    """Serve the page of `review` on this computer, and print and return its address.

    `port` 0 selects a free port. With `wait`, it returns after an interrupt. Otherwise the server
    runs in a background thread, as a notebook needs.
    """
    from harness.review.server import ReviewServer

    server = ReviewServer(review, port)
    print(server.url, flush=True)
    if browser:
        threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
    if wait:
        with suppress(KeyboardInterrupt):
            server.run()
    else:
        threading.Thread(target=server.run, daemon=True).start()
    return server.url


def _resolve_paths(paths: AnyPath | Sequence[AnyPath]) -> list[str]:
    return [os.path.abspath(path) for path in list_paths(paths)]  # noqa: PTH100
