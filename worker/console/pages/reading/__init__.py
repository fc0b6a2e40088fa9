"""The pages that show patients: Studies, a study, and Review."""
