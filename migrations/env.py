"""Alembic's entry point. The caller gives the connection, with its transaction open."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
