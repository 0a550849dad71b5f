"""Optimisers, and schedules for their rates."""
