"""Summarizes a run, and renders the summary for the terminal, Markdown, HTML and DVC."""
