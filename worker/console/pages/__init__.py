"""The pages. Each handler calls a service and renders a template."""
