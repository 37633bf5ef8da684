"""Everything that differs between operating systems. No other module makes a POSIX-only call."""
