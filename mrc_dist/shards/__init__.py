"""Examples in webdataset tars: writing them, planning batches, and streaming them back."""
