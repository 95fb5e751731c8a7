from harness.cli import options


def plan(
    recipe: options.Recipe,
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
) -> None:
    """Show a run's jobs, what is cached and why not, and the time and disk to expect."""
    # It accepts all options of `run`, so that only the command's name has to change.
    from harness import runtime
    from harness.experiment import runner
    from harness.experiment.plan import RunOptions, explain_cache_misses, make_plan
    from harness.experiment.slurm import requests_gpus
    from harness.experiment.store import Store
    from harness.formatting import create_console, format_byte_count, format_duration

    runtime.tune_process()
    on_gpus = requests_gpus(options.parse_slurm(slurm), device)
    overrides = options.parse_changes(changes)
    request = RunOptions(recipe, data, scale, overrides, seeds, max_steps, device, start, on_gpus)
    run_plan = make_plan(request, Store.open(store))
    console = create_console()
    console.stderr = False
    estimates = runner.print_plan_summary(run_plan, console)
    width = max(len(job.display_name) for job in run_plan.jobs)
    for job, state in explain_cache_misses(run_plan).items():
        estimate = estimates.get(job)
        cost = (
            f"{format_duration(estimate.seconds):>8} {format_byte_count(estimate.bytes):>9}"
            if estimate
            else ""
        )
        print(f"{job.kind:<9}{job.display_name:<{width}} {cost:<18}  {state}")
