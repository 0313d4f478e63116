"""An isolated network with test hosts, on which real clients meet the real executable."""
