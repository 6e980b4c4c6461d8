"""Where batches come from: renders, photos and cached crops of a dataset."""
