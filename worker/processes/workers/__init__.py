"""The worker process, with Celery or without a broker."""
