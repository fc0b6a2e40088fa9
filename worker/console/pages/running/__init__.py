"""The pages about the installation: Overview, Models, Routes, Audit, and the description of the API."""
