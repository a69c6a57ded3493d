"""Object segmentation: PnP clusters, connected components, and the editor's flood fill."""
