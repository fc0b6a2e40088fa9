"""The draft report of a study, which follows its classifier's findings."""
