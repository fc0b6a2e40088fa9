"""The console: pages and an API, thin over the services."""
