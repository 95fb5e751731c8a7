import gc
from typing import Annotated

import typer

from harness.cli import options
from harness.recipe import list_installed_recipes

_RECIPE_HELP = f"A YAML file, or an installed recipe: {', '.join(list_installed_recipes())}."


def run(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help=_RECIPE_HELP)],
    data: options.Data = None,
    scale: options.Scale = None,
    out: options.Out = None,
    store: options.Store = None,
    changes: options.Changes = None,
    seeds: options.Seeds = None,
    max_steps: options.MaxSteps = None,
    start: options.Start = None,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
    slurm: options.Slurm = None,
    overwrite: options.Overwrite = False,
    confidential: Annotated[
        bool,
        typer.Option(
            "--confidential",
            help="Leave audio, spectrograms, and clip and site names out of the output directory.",
        ),
    ] = False,
) -> None:
    """Train and score a recipe's models."""
    gc.disable()  # the imports create many objects that live until exit
    from harness import runtime
    from harness.experiment import runner
    from harness.report.tables import format_terminal

    gc.freeze()
    gc.enable()
    runtime.tune_process()
    # Undo the high threshold of `main`: a finished job's tensors are held by reference cycles.
    gc.set_threshold(700)
    results = runner.run(
        recipe,
        data=data,
        scale=scale,
        out=out,
        store=store,
        changes=options.parse_changes(changes),
        seeds=seeds,
        max_steps=max_steps,
        start=start,
        jobs=jobs,
        device=device,
        slurm=options.parse_slurm(slurm),
        overwrite=overwrite,
        confidential=confidential,
    )
    print(f"\n{format_terminal(results)}\nModels, results.json and report.html: {results['out']}")
