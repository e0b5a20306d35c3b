"""Timing records and their statistics, tables, traces and pages. Needs no device."""
