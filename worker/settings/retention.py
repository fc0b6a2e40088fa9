"""The settings of retention."""

from worker.settings.sections import Positive, Section


class RetentionSettings(Section):
    """The `[retention]` table: after how many days files are removed. Without a number, they stay."""

    inputs_days: Positive | None = None
    images_days: Positive | None = None
