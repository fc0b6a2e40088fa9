"""A trial beside the live service: what each flagged on the same studies and, given labels, which was right."""
