"""`harness search` and `harness review`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli import options


def search(
    examples: Annotated[
        Path,
        typer.Argument(
            metavar="EXAMPLES",
            help="A directory of clips for each class, or recordings with label files.",
        ),
    ],
    audio: Annotated[
        list[Path], typer.Argument(metavar="AUDIO...", help="Files and directories to search.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For the candidates, the verdicts and the model.")
    ],
    encoder: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="A pretrained encoder, or '{name: NAME, OPTION: VALUE}'. Default: frame_mn10.",
        ),
    ] = None,
    store: options.Store = None,
    device: options.Device = "auto",
    plugins: options.Plugins = None,
) -> None:
    """Find sounds that resemble a few examples."""
    arguments = options.get_arguments(locals())
    from harness.storage.yaml_files import parse_yaml

    if encoder:
        arguments["encoder"] = parse_yaml(encoder, "--encoder")
    harness.runtime.tune_process()
    candidates = harness.search_examples(**arguments)
    print(f"{len(candidates)} candidates are in {out / 'candidates.tsv'}.")
    print("The model's thresholds are unchecked until you choose them under Check:")
    print(f"  harness review {shlex.quote(str(out))}")


def review(
    source: Annotated[
        Path,
        typer.Argument(metavar="DIR | EVENTS", help="A search's directory, or any detections."),
    ],
    audio: Annotated[
        list[Path] | None, typer.Option(metavar="AUDIO...", help="The recordings of EVENTS.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For the verdicts on EVENTS.")
    ] = None,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="0 selects a free port.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    device: options.Device = "auto",
) -> None:
    """Listen to detections, and accept or reject them."""
    session = harness.open_review(source, audio=audio or None, out=out, device=device)
    harness.serve_review(session, port=port, browser=browser)
