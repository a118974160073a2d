"""Devices and processes: precision, placement, memory, signals and launching."""
