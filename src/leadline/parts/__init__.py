"""Pieces that agents are made of."""
