"""Findings and response rows in; figures, tables and one offline HTML file out. It knows no experiment."""

from voiceswitch.report.folder import write_report

__all__ = ["write_report"]
