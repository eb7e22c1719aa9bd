"""What Python users call: the commands' own work, with arrays going in and coming out."""
