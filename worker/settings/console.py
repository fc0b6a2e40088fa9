"""The settings of the console."""

from worker.settings.sections import Port, Section


class ConsoleSettings(Section):
    """The `[console]` table: where the pages, the API and STOW-RS are served."""

    host: str = "127.0.0.1"
    port: Port = 11181
