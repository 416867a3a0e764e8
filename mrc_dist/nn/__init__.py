"""Layers that several readers share. A true mask value always marks a real word."""
