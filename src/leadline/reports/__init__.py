"""Figures, tables and the HTML report. They draw what `leadline.analysis` computes."""
