"""One command that proves the GPU path. docs/gpu-check.md says what it checks, and how."""
