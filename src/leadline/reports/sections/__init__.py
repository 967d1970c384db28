"""The sections of the report: which findings, figures and tables each one holds."""
