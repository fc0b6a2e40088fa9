"""The first step of the pipeline: keeping each object that arrives, and queueing a study once it is quiet."""
