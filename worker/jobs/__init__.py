"""The second step of the pipeline: claiming a job, running it, and committing its result."""
