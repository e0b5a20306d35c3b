"""Clang's syntax trees as IR."""
