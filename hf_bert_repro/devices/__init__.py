"""This package handles devices and processes: precision, placement, memory, signals and launching."""
