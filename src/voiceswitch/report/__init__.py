"""Findings and response rows in; figures, tables and one offline HTML file out. It knows no experiment."""

from voiceswitch.report.writing import is_our_page, write_page, write_report

__all__ = ["is_our_page", "write_page", "write_report"]
