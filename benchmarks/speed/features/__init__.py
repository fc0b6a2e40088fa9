"""Each feature through each way that users call it, beside the least that its job needs."""
