"""The sparse-sinogram plugin: restoration of sinograms with missing detectors, then OSEM."""
