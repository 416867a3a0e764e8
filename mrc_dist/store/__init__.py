"""All that is stored: its names and schemas, and how it is written, checked and upgraded."""
