"""Findings and response rows in; figures, tables and one offline HTML file out. It knows no experiment."""

from voiceswitch.report.writing import write_report

__all__ = ["write_report"]
