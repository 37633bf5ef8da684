"""The device's part in the check for host work: it records transfers, and can alter them."""
