"""Machine learning only: networks, bundles, training and evaluation."""
