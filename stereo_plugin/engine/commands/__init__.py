"""One module per command, each with `run(job, report) -> Result`."""
