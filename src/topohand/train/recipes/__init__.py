"""For each network: its batches and its losses."""
