"""`preset=paper`: the published residual U-Net, which restores each plane from that plane alone."""
