"""Draft chest reports: a multi-scale feature parsing transformer (MFPT), held to the classifier's findings."""
