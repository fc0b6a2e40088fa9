"""What the files that are written for people share: pages that need no other file, and tables for spreadsheets."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, Template


def page(package: str, name: str) -> Template:
    """A package's template of a page. It escapes all text, and can include the shared `report.css`."""
    loader = ChoiceLoader([PackageLoader(package, ""), PackageLoader("worker.audit", "")])
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True).get_template(name)


def as_text(cell: object) -> object:
    """A cell that a spreadsheet takes as text. It would run one that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
