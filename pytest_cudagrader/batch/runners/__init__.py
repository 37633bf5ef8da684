"""Where jobs run: in containers, on this machine, or on a cluster."""
