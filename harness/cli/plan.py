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
    """List a run's jobs, time and disk space.

    It takes the options of `run`, and says why each job is not cached.
    """
    from harness import runtime
    from harness.experiment import runner
    from harness.formatting import format_byte_count, format_duration

    runtime.tune_process()
    summary = runner.plan(
        recipe,
        data=data,
        scale=scale,
        store=store,
        changes=options.parse_changes(changes),
        seeds=seeds,
        max_steps=max_steps,
        start=start,
        device=device,
        slurm=options.parse_slurm(slurm),
    )
    pending_count = sum("seconds" in job for job in summary["jobs"])
    total = f"{pending_count} of {len(summary['jobs'])} jobs to run"
    if pending_count:
        total += f": about {format_duration(summary['seconds'])} on {', '.join(summary['devices'])}"
        total += f", and {format_byte_count(summary['bytes'])} of disk"
    print(*summary["inputs"], f"{total}.", sep="\n")
    width = max(len(job["name"]) for job in summary["jobs"])
    for job in summary["jobs"]:
        cost = ""
        if "seconds" in job:
            cost = f"{format_duration(job['seconds']):>8} {format_byte_count(job['bytes']):>9}"
        print(f"{job['kind']:<9}{job['name']:<{width}} {cost:<18}  {job['state']}")
