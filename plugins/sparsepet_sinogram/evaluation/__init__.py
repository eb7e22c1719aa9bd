"""The parts of `evaluate sparse-sinogram`."""
