"""An evaluation for a terminal, a program, a CI server and a browser."""

from skillhost_eval.reports.data import as_json, as_junit
from skillhost_eval.reports.page import as_html
from skillhost_eval.reports.terminal import print_summary, print_tables

__all__ = ["as_html", "as_json", "as_junit", "print_summary", "print_tables"]
