"""The one painter: a graph or a diff becomes a scene, a layout and SVG."""
