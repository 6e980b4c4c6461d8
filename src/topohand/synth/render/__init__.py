"""From meshes to images: the rasteriser, shading and simulated sensors."""
