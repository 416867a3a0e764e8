"""Reads a PDF: PDFium gives its characters and drawings, and their places give the structure."""
