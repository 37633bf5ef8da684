"""What every front end with a device needs to talk to it."""
