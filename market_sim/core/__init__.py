"""What every layer shares: errors, settings, registries, tolerances and limits."""
