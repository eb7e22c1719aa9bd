"""What turns counts into activity: detector terms, attenuation, scatter and decay."""
