"""The planner that makes kernels faster while a program runs."""
