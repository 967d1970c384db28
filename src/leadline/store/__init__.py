"""Keeping results on disk, so that none is lost or redone."""
